// The usual values of a dict, read without NumPy. Anything else is left to the Python layer.
#pragma once

#include <cmath>
#include <limits>
#include <optional>

#include "bindings/convert.hpp"

namespace hornbeam {

// A float, or an integer that a float holds.
inline std::optional<double> plain_number(PyObject* value) {
  if (value == nullptr) return std::nullopt;
  if (PyFloat_Check(value)) return PyFloat_AS_DOUBLE(value);
  if (!PyLong_CheckExact(value)) return std::nullopt;
  int overflow = 0;
  const auto number = static_cast<double>(PyLong_AsLongLongAndOverflow(value, &overflow));
  if (overflow != 0 || std::abs(number) >= 0x1p53) return std::nullopt;
  return number;
}

// `categories` is empty, or has for each name None or a dict from strings to their numbers. A name
// that the record lacks is NaN. Returns how many it has, unless a value is not plain.
inline std::optional<std::size_t> read_present(py::handle record, const py::tuple& names,
                                               const py::tuple& categories, double* row) {
  const std::size_t size = names.size();
  const std::size_t listed = categories.size();
  std::size_t found = 0;
  for (std::size_t j = 0; j < size; ++j) {
    PyObject* value = PyDict_GetItem(record.ptr(), PyTuple_GET_ITEM(names.ptr(), j));
    found += value == nullptr ? 0 : 1;
    if (value == nullptr || value == Py_None) {
      row[j] = std::numeric_limits<double>::quiet_NaN();
      continue;
    }
    if (j < listed && PyTuple_GET_ITEM(categories.ptr(), j) != Py_None) {
      if (!PyUnicode_CheckExact(value)) return std::nullopt;
      value = PyDict_GetItem(PyTuple_GET_ITEM(categories.ptr(), j), value);
    }
    const std::optional<double> number = plain_number(value);
    if (!number) return std::nullopt;
    row[j] = *number;
  }
  return found;
}

inline bool read_record(py::handle record, const py::tuple& names, const py::tuple& categories,
                        double* row) {
  return read_present(record, names, categories, row) == names.size();
}

}  // namespace hornbeam
