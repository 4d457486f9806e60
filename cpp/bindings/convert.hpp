// Passing arrays and control between Python and the core.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <cstdint>
#include <exception>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "bindings/released_gil.hpp"
#include "core/job.hpp"
#include "core/require.hpp"
#include "core/table.hpp"
#include "kernels/kernels.hpp"

namespace hornbeam {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style>;

// Two-dimensional arrays that lie side by side, or a CSR matrix as (columns, starts, indices,
// values). A tuple, so that no array is freed during a call. Those of a frame are a subclass of
// tuple that has `names`.
using Blocks = py::tuple;

template <class T>
std::span<const T> span_of(const Array<T>& array) {
  require(array.ndim() == 1, "Expected a one-dimensional array.");
  require(reinterpret_cast<std::uintptr_t>(array.data()) % alignof(T) == 0,
          "Expected an aligned array.");
  return {array.data(), static_cast<std::size_t>(array.size())};
}

template <class T>
using Maybe = std::optional<Array<T>>;

template <class T>
std::span<const T> span_of(const Maybe<T>& array) {
  return array ? span_of(*array) : std::span<const T>();
}

template <class T>
Array<T> array_of(const std::vector<T>& values) {
  Array<T> array(std::ssize(values));  // pybind11's own copy would not report a lack of memory
  std::ranges::copy(values, array.mutable_data());
  return array;
}

inline Dtype dtype_of(const py::array& array) {
  const py::dtype dtype = array.dtype();
  const auto size = dtype.itemsize();
  const char kind = dtype.kind();
  require(dtype.byteorder() == '=' || dtype.byteorder() == '|', "Expected native byte order.");
  if (kind == 'f' && (size == 4 || size == 8)) return size == 4 ? Dtype::f32 : Dtype::f64;
  require(kind == 'i' || kind == 'u' || kind == 'b', "Expected an array of numbers.");
  const bool is_signed = kind == 'i';
  if (size == 1) return is_signed ? Dtype::i8 : Dtype::u8;
  if (size == 2) return is_signed ? Dtype::i16 : Dtype::u16;
  if (size == 4) return is_signed ? Dtype::i32 : Dtype::u32;
  return is_signed ? Dtype::i64 : Dtype::u64;
}

// Never converts, so that the view lasts as long as the object.
template <class T>
std::span<const T> view_of(py::handle array) {
  require(py::isinstance<Array<T>>(array), "Expected a contiguous array of another dtype.");
  return span_of(py::reinterpret_borrow<Array<T>>(array));
}

inline Table sparse_table_of(const Blocks& parts) {
  const auto columns = parts[0].cast<std::int64_t>();
  require(columns > 0 && columns <= Table::max_columns,
          "X has more than the 16,777,216 columns that hornbeam takes.");
  const SparseCells cells{view_of<std::int64_t>(parts[1]), view_of<std::int32_t>(parts[2]),
                          view_of<double>(parts[3])};
  require(!cells.starts.empty() && cells.starts.front() == 0 &&
              std::is_sorted(cells.starts.begin(), cells.starts.end()) &&
              cells.starts.back() <= std::ssize(cells.indices) &&
              cells.indices.size() == cells.values.size(),
          "The sparse matrix is damaged: its row pointers are invalid.");
  require(kernels().scans.are_indices(cells.indices.data(), cells.starts.back(),
                                      static_cast<std::int32_t>(columns)),
          "The sparse matrix is damaged: a column index is out of range.");
  return {std::ssize(cells.starts) - 1, static_cast<std::int32_t>(columns), {}, cells};
}

inline Table table_of(const Blocks& blocks) {
  require(!blocks.empty(), "Expected a tuple of arrays.");
  if (py::isinstance<py::int_>(blocks[0])) return sparse_table_of(blocks);
  Table table;
  if (!PyTuple_CheckExact(blocks.ptr())) table.names = blocks.ptr();
  for (const py::handle item : blocks) {
    require(py::isinstance<py::array>(item), "Expected a tuple of arrays.");
    const auto array = py::reinterpret_borrow<py::array>(item);
    require(array.ndim() == 2 && array.shape(1) > 0, "Expected two-dimensional arrays.");
    require(table.blocks.empty() || array.shape(0) == table.rows, "Columns differ in length.");
    require(array.shape(1) <= Table::max_columns - table.columns,
            "X has more than the 16,777,216 columns that hornbeam takes.");
    const auto columns = static_cast<std::int32_t>(array.shape(1));
    table.blocks.push_back({static_cast<const std::byte*>(array.data()), dtype_of(array),
                            array.strides(0), array.strides(1), table.columns, columns});
    table.rows = array.shape(0);
    table.columns += columns;
  }
  require(table.blocks.size() == 1 || std::ssize(table.blocks) == table.columns,
          "Expected one array, or one for each column.");
  return table;
}

// Raises a BadCell as a ValueError that names the column. The call's arguments are still alive.
inline void translate_bad_cell(std::exception_ptr error) {
  try {
    if (error) std::rethrow_exception(std::move(error));
  } catch (const BadCell& cell) {
    if (cell.names == nullptr) throw;
    const py::object name =
        py::handle(static_cast<PyObject*>(cell.names)).attr("names")[py::int_(cell.column)];
    py::set_error(PyExc_ValueError, py::str(cell.what())
                                        .attr("replace")(py::str("column {})").format(cell.column),
                                                         py::str("column {!r})").format(name)));
  }
}

// Runs work(job) without the GIL. The job notices Ctrl-C, and reports to `progress` unless that
// is None.
template <class Work>
auto run_job(int threads, py::handle progress, const Work& work) {
  require(threads > 0, "A call needs at least one thread.");
  ReleasedGil released;
  Job job(threads, [&released, progress](std::int64_t done) {
    released.with_gil([&] {
      if (PyErr_CheckSignals() != 0) throw py::error_already_set();
      if (!progress.is_none()) progress(done);
    });
  });
  return work(job);
}

template <class Work>
auto run_job(int threads, const Work& work) {
  return run_job(threads, Py_None, work);
}

}  // namespace hornbeam
