// Reads one row of a stream from a record, an array or a CSR matrix, or declines it.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

#include "bindings/records.hpp"
#include "stream/stream_model.hpp"

namespace hornbeam {

// Uninitialised room, which is on the stack if it is small.
template <class T>
class Scratch {
 public:
  T* reserve(std::size_t size) {
    if (size <= few_.size()) return few_.data();
    many_.resize(size);
    return many_.data();
  }

 private:
  std::array<T, 128> few_;
  std::vector<T> many_;
};

struct LoneCells {
  struct Room {
    Scratch<double> values;
    Scratch<std::int32_t> columns;
  };

  std::int32_t columns;
  bool is_sparse;  // whether the model takes a row as a list of columns and values
  bool takes_missing;
  std::optional<py::array> names;
  std::vector<Lookup> lookups;
  // Exactly these: a subclass may be masked.
  py::object array_type = py::module_::import("numpy").attr("ndarray");
  py::object csr_array = py::module_::import("scipy.sparse").attr("csr_array");
  py::object csr_matrix = py::module_::import("scipy.sparse").attr("csr_matrix");
  std::array<py::str, 4> csr_parts{"shape", "indptr", "indices", "data"};
  py::tuple row_shape = py::make_tuple(1, columns);

  // The Python layer names the column of a value that is refused.
  std::optional<SparseRow> read(py::handle row, bool learns, Room& room) const {
    const py::handle type = py::type::handle_of(row);
    if (!names && !lookups.empty()) return std::nullopt;
    if (!names && (type.is(csr_array) || type.is(csr_matrix))) return read_csr(row, room);
    if (names ? names->size() != columns || !PyDict_Check(row.ptr()) : !type.is(array_type))
      return std::nullopt;
    if (!names) {
      const auto array = py::reinterpret_borrow<py::array>(row);
      if (array.ndim() != 2 || array.shape(0) != 1 || array.shape(1) != columns)
        return std::nullopt;
    }
    double* const values = dense_room(room);
    const bool is_read = names ? read_record(row, *names, lookups, {true, learns}, 1, values)
                               : copy<double, float, double>(row, {values, size()});
    if (!is_read || !are_allowed({values, size()})) return std::nullopt;
    for (const Lookup& lookup : lookups) {
      if (double& category = values[std::get<0>(lookup)]; category < 0)
        category = std::numeric_limits<double>::quiet_NaN();
    }
    if (!is_sparse) return SparseRow{{}, values};
    const std::span all(room.columns.reserve(size()), size());
    std::iota(all.begin(), all.end(), 0);
    return SparseRow{all, values};
  }

 private:
  [[nodiscard]] std::size_t size() const { return columns; }

  // The kernels read whole groups of columns.
  double* dense_room(Room& room) const {
    double* const values = room.values.reserve(size() + group_columns);
    std::fill_n(values + columns, group_columns, 0);
    return values;
  }

  [[nodiscard]] bool are_allowed(std::span<const double> values) const {
    return std::ranges::all_of(values, [&](double x) { return is_allowed(x, takes_missing); });
  }

  // From the last axis of an array that has one of these dtypes, and at least as many items.
  template <class To, class... From>
  [[nodiscard]] bool copy(py::handle object, std::span<To> out) const {
    if (!py::type::handle_of(object).is(array_type)) return false;
    const auto array = py::reinterpret_borrow<py::array>(object);
    const py::ssize_t last = array.ndim() - 1;
    if (last < 0 || array.size() != array.shape(last) || array.size() < std::ssize(out))
      return false;
    const py::dtype dtype = array.dtype();
    if (dtype.byteorder() != '=') return false;
    const int number = dtype.normalized_num();
    const auto copy_as = [&]<class T>(T /*type*/) {
      if (number != py::dtype::num_of<T>()) return false;
      const Cells<T> cells{static_cast<const std::byte*>(array.data()), 0, array.strides(last)};
      for (std::size_t i = 0; i < out.size(); ++i) out[i] = static_cast<To>(cells(0, i));
      return true;
    };
    return (copy_as(From{}) || ...);
  }

  std::optional<SparseRow> read_csr(py::handle row, Room& room) const {
    const py::object shape = row.attr(csr_parts[0]);
    std::array<std::int32_t, 2> ends{};
    if (!shape.equal(row_shape) ||
        !copy<std::int32_t, std::int32_t>(row.attr(csr_parts[1]), ends) || ends[0] != 0 ||
        ends[1] < 0 || ends[1] > columns)
      return std::nullopt;
    Scratch<double> spare;
    const std::span indices(room.columns.reserve(ends[1]), ends[1]);
    const std::span values((is_sparse ? room.values : spare).reserve(ends[1]), ends[1]);
    if (!copy<std::int32_t, std::int32_t>(row.attr(csr_parts[2]), indices) ||
        !copy<double, double, float, std::int64_t>(row.attr(csr_parts[3]), values) ||
        // The Python layer looks at what may be a rounded integer.
        std::ranges::any_of(values, [](double x) { return std::abs(x) >= 0x1p53; }) ||
        !are_allowed(values) ||
        std::ranges::adjacent_find(indices, std::greater_equal{}) != indices.end() ||
        (!indices.empty() && (indices.front() < 0 || indices.back() >= columns)))
      return std::nullopt;
    if (is_sparse) return SparseRow{indices, values.data()};
    double* const full = dense_room(room);
    std::fill_n(full, columns, 0);
    for (std::size_t i = 0; i < indices.size(); ++i) full[indices[i]] = values[i];
    return SparseRow{{}, full};
  }
};

}  // namespace hornbeam
