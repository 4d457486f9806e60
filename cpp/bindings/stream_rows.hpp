// Predicts or learns one row that brings nothing new, for one revision of a stream: a record or,
// without names, an array or a CSR matrix. The Python layer takes many times as long as a Hoeffding
// tree does, so it gets only what is declined here. Even pybind11's dispatch would double the time,
// so the entries are plain CPython functions.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <numeric>
#include <optional>
#include <string_view>
#include <vector>

#include "bindings/lone_cells.hpp"
#include "bindings/shared_stream.hpp"

namespace hornbeam {

struct SingleRows {
  py::object owner;  // of the model
  SharedStream* model;
  std::int64_t revision;
  LoneCells cells;
  std::optional<py::array> classes;
  std::optional<py::dict> numbers;  // by label
  std::vector<std::uint8_t> is_categorical;
  std::vector<std::int64_t> places;
  std::size_t outputs;
  std::vector<double> blanks;
  bool has_categories;
  py::dtype float64 = py::dtype::of<double>();

  [[nodiscard]] std::size_t width() const { return classes ? places.size() : 2; }

  [[nodiscard]] py::object vote(py::handle row) const {
    LoneCells::Room room;
    const std::optional<SparseRow> found = cells.read(row, false, room);
    if (!found) return py::none();
    py::array votes =
        empty_array(float64, std::array<Py_intptr_t, 2>{1, static_cast<Py_intptr_t>(outputs)});
    if (!vote_into(*found, static_cast<double*>(votes.mutable_data()))) return py::none();
    return votes;
  }

  [[nodiscard]] py::object predict(py::handle row) const {
    LoneCells::Room room;
    Scratch<double> scratch;
    double* const votes = scratch.reserve(outputs);
    const std::optional<SparseRow> found = cells.read(row, false, room);
    if (!found || !vote_into(*found, votes)) return py::none();
    const py::dtype dtype = classes ? classes->dtype() : float64;
    if (std::string_view("biufUO").find(dtype.kind()) == std::string_view::npos) return py::none();
    py::array result = empty_array(dtype, std::array<Py_intptr_t, 1>{1});
    const void* item =
        classes ? classes->data(std::max_element(votes, votes + outputs) - votes) : votes;
    std::memcpy(result.mutable_data(), item, dtype.itemsize());
    if (dtype.kind() == 'O') Py_XINCREF(*static_cast<PyObject* const*>(result.data()));
    return result;
  }

  [[nodiscard]] py::object learn(py::handle row, py::handle y) const {
    const std::optional<double> target = read_target(y.ptr());
    LoneCells::Room room;
    const std::optional<SparseRow> found = target ? cells.read(row, true, room) : std::nullopt;
    if (!found) return py::none();
    if (!model->is_hoeffding_tree()) {
      Starts starts{};
      StreamBatch batch = batch_of(*found, starts);
      batch.targets = {&*target, 1};
      return py::bool_(model->learn(batch, revision, revision, nullptr, 1));
    }
    Scratch<double> votes;
    return py::bool_(model->use_at_once<std::unique_lock>(revision, [&](StreamModel& stream) {
      return stream.learn_row(lone(*found), *target, votes.reserve(width()));
    }));
  }

 private:
  using Starts = std::array<std::int64_t, 2>;

  template <std::size_t Axes>
  static py::array empty_array(const py::dtype& dtype, std::array<Py_intptr_t, Axes> shape) {
    const auto& api = py::detail::npy_api::get();
    PyObject* array = api.PyArray_NewFromDescr_(api.PyArray_Type_, dtype.inc_ref().ptr(), Axes,
                                                shape.data(), nullptr, nullptr, 0, nullptr);
    if (array == nullptr) throw py::error_already_set();
    return py::reinterpret_steal<py::array>(array);
  }

  [[nodiscard]] std::optional<double> read_target(PyObject* value) const {
    if (PyList_CheckExact(value) && PyList_GET_SIZE(value) == 1) value = PyList_GET_ITEM(value, 0);
    if (numbers) value = PyDict_GetItemWithError(numbers->ptr(), value);
    if (value == nullptr) {
      PyErr_Clear();  // a batch's labels cannot be hashed
      return std::nullopt;
    }
    const std::optional<double> target = plain_number(value);
    const double most = numbers ? static_cast<double>(places.size()) - 1 : max_stream_value;
    return target && std::abs(*target) <= most ? target : std::nullopt;
  }

  [[nodiscard]] LoneRow lone(const SparseRow& row) const {
    return {row, is_categorical, blanks.data(), has_categories, width()};
  }

  // The batch refers to `starts`.
  [[nodiscard]] StreamBatch batch_of(const SparseRow& row, Starts& starts) const {
    if (cells.is_sparse) {
      starts = {0, std::ssize(row.columns)};
      Table table{1, cells.columns, {}};
      table.sparse = {starts, row.columns, {row.values, row.columns.size()}};
      return {std::move(table), is_categorical, places, outputs};
    }
    const Block block{reinterpret_cast<const std::byte*>(row.values),
                      Dtype::f64,
                      0,
                      sizeof(double),
                      0,
                      cells.columns};
    return {{1, cells.columns, {block}}, is_categorical, places, outputs};
  }

  bool vote_into(const SparseRow& row, double* out) const {
    if (!model->is_hoeffding_tree()) {
      Starts starts{};
      return model->predict(batch_of(row, starts), revision, out, 1);
    }
    Scratch<double> scratch;
    double* const votes = classes ? scratch.reserve(width()) : out;
    const bool is_done = model->use_at_once<std::shared_lock>(
        revision, [&](const StreamModel& stream) { return stream.predict_row(lone(row), votes); });
    if (is_done && classes) place_votes(votes, 1, 0, places, {out, outputs});
    return is_done;
  }
};

// An error other than Python's own declines the row, and the Python layer then meets it again.
template <auto Method, std::size_t... I>
PyObject* call_single_rows(PyObject* capsule, PyObject* const* arguments, Py_ssize_t count) {
  try {
    const auto* rows = static_cast<const SingleRows*>(PyCapsule_GetPointer(capsule, nullptr));
    if (count == sizeof...(I)) return (rows->*Method)(arguments[I]...).release().ptr();
  } catch (py::error_already_set& error) {
    error.restore();
    return nullptr;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
  Py_RETURN_NONE;
}

template <auto Method, std::size_t... I>
py::object function_of(const py::capsule& rows) {
  static PyMethodDef definition{
      "single_row",
      reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_single_rows<Method, I...>)),
      METH_FASTCALL, nullptr};
  PyObject* function = PyCFunction_New(&definition, rows.ptr());
  if (function == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(function);
}

// Returns the functions `vote`, `predict` and `learn`.
inline py::tuple bind_single_rows(const py::object& owner, std::int64_t revision,
                                  std::optional<py::array> names, std::vector<Lookup> lookups,
                                  bool takes_missing, std::optional<py::array> classes,
                                  std::optional<py::dict> numbers, py::handle column_kinds,
                                  py::handle class_places, std::size_t outputs) {
  auto& model = owner.cast<SharedStream&>();
  const auto is_categorical = view_of<std::uint8_t>(column_kinds);
  const auto places = view_of<std::int64_t>(class_places);
  const auto is_output = [&](std::size_t place) { return place < outputs; };
  require(classes ? numbers && classes->ndim() == 1 && std::cmp_equal(classes->size(), outputs) &&
                        !places.empty() && std::ranges::all_of(places, is_output)
                  : !numbers && outputs == 2,
          "The classes do not match the model's.");
  for (const Lookup& lookup : lookups)
    require(std::get<0>(lookup) < is_categorical.size(), "X does not have the model's columns.");
  require(!model.may_change_kind(), "The model has not chosen its leaves yet.");
  const bool is_sparse = model.takes_sparse();
  auto rows = std::make_unique<SingleRows>(SingleRows{
      owner,
      &model,
      revision,
      {static_cast<std::int32_t>(is_categorical.size()), is_sparse, takes_missing, std::move(names),
       std::move(lookups)},
      std::move(classes),
      std::move(numbers),
      {is_categorical.begin(), is_categorical.end()},
      {places.begin(), places.end()},
      outputs,
      is_sparse ? std::vector<double>() : blanks_of(is_categorical, is_categorical.size()),
      std::ranges::any_of(is_categorical, std::identity{})});
  const py::capsule capsule(rows.get(), [](void* held) {
    const std::unique_ptr<SingleRows> freed(static_cast<SingleRows*>(held));
  });
  std::ignore = rows.release();
  return py::make_tuple(function_of<&SingleRows::vote, 0>(capsule),
                        function_of<&SingleRows::predict, 0>(capsule),
                        function_of<&SingleRows::learn, 0, 1>(capsule));
}

}  // namespace hornbeam
