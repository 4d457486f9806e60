// Dicts of numbers and categories, read straight into rows. A record with any other value is
// declined, and the Python layer then reads it column by column and words any error.
#pragma once

#include <cmath>
#include <limits>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "bindings/convert.hpp"

namespace hornbeam {

// A float, or an integer that a float holds.
[[gnu::always_inline]] inline std::optional<double> plain_number(PyObject* value) {
  if (!PyLong_Check(value)) {
    if (PyFloat_Check(value)) return PyFloat_AS_DOUBLE(value);
    const std::string_view type = Py_TYPE(value)->tp_name;
    if (type == "numpy.float32" || type.starts_with("numpy.bool")) return PyFloat_AsDouble(value);
    if (PyIndex_Check(value) == 0) return std::nullopt;
  }
  const auto number = static_cast<double>(PyLong_AsLongLong(value));
  if (number == -1 && PyErr_Occurred() != nullptr) {
    PyErr_Clear();
    return std::nullopt;
  }
  return std::abs(number) < 0x1p53 ? std::optional(number) : std::nullopt;
}

// A categorical column, as _data/records.py describes it.
using Lookup = std::tuple<std::size_t, py::dict, double, double, double>;

struct RecordRules {
  bool absent_is_missing = false;
  bool declines_new = false;  // keys and categories, which a stream must first take in
};

// Whether two keys are plainly equal: one object, or strings with the same characters.
inline bool is_same_key(PyObject* a, PyObject* b) {
  if (a == b) return true;
  if (!PyUnicode_CheckExact(a) || !PyUnicode_CheckExact(b)) return false;
  const auto bytes = [](PyObject* text) {
    return std::string_view(static_cast<const char*>(PyUnicode_DATA(text)),
                            PyUnicode_GET_LENGTH(text) * PyUnicode_KIND(text));
  };
  return PyUnicode_KIND(a) == PyUnicode_KIND(b) && bytes(a) == bytes(b);
}

// `names` is an array of objects, and `lookups` are in the order of their columns.
inline bool read_record(py::handle record, const py::array& names, std::span<const Lookup> lookups,
                        RecordRules rules, std::size_t batch_rows, double* row) {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  if (!PyDict_Check(record.ptr()) || names.ndim() != 1 || names.dtype().kind() != 'O' ||
      Py_TYPE(record.ptr())->tp_as_mapping->mp_subscript != PyDict_Type.tp_as_mapping->mp_subscript)
    return false;
  // With a reference of its own, as comparing keys may run any code.
  const auto find = [](py::handle dict, PyObject* key) {
    PyObject* value = PyDict_GetItemWithError(dict.ptr(), key);
    if (value == nullptr && PyErr_Occurred() != nullptr) throw py::error_already_set();
    return py::reinterpret_borrow<py::object>(value);
  };
  const auto keys = names.unchecked<PyObject*, 1>();
  py::ssize_t present = 0;
  py::ssize_t position = 0;
  bool is_in_order = true;  // as most records are, and stepping is quicker than finding
  for (py::ssize_t j = 0; j < keys.shape(0); ++j) {
    PyObject* key = nullptr;
    PyObject* item = nullptr;
    is_in_order = is_in_order && PyDict_Next(record.ptr(), &position, &key, &item) != 0 &&
                  is_same_key(key, keys(j));
    const bool is_numeric = lookups.empty() || std::cmp_not_equal(std::get<0>(lookups.front()), j);
    if (is_in_order && is_numeric && PyFloat_CheckExact(item)) {  // which needs no reference
      row[j] = PyFloat_AS_DOUBLE(item);
      ++present;
      continue;
    }
    const py::object value =
        is_in_order ? py::reinterpret_borrow<py::object>(item) : find(record, keys(j));
    if (!value && !rules.absent_is_missing) return false;
    present += value ? 1 : 0;
    const std::optional<double> number =
        !value || value.is_none() ? nan : plain_number(value.ptr());
    if (is_numeric) {
      if (!number) return false;
      row[j] = *number;
      continue;
    }
    const auto& [column, number_of, count, missing, most_rows] = lookups.front();
    lookups = lookups.subspan(1);
    row[j] = missing;
    if (number && std::isnan(*number)) continue;
    // A large float may be an integer that pandas has rounded.
    if (number ? std::abs(*number) >= 0x1p53 : !PyUnicode_CheckExact(value.ptr())) return false;
    const py::object found = find(number_of, value.ptr());
    if (const double code = found ? plain_number(found.ptr()).value_or(nan) : nan; code < count) {
      row[j] = code;
    } else if (number || rules.declines_new || static_cast<double>(batch_rows) > most_rows) {
      return false;
    }
  }
  return !rules.declines_new || present == PyDict_GET_SIZE(record.ptr());
}

}  // namespace hornbeam
