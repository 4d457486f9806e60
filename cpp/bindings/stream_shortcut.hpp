#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "bindings/records.hpp"
#include "bindings/shared_stream.hpp"

namespace hornbeam {

// One row that brings nothing new: a dict or, without names, an array. The Python layer takes five
// times as long as a Hoeffding tree does, so it gets only what is declined here.
class StreamShortcut {
 public:
  // `categories` has for each column None or a dict from strings to their numbers. Only those under
  // the column's count of categories belong to this revision.
  StreamShortcut(SharedStream& model, std::int64_t revision, py::tuple names, py::tuple categories,
                 std::vector<std::int64_t> category_counts, bool takes_missing,
                 std::optional<py::dict> labels, std::vector<std::int64_t> places,
                 std::size_t answers)
      : model_(model),
        revision_(revision),
        names_(std::move(names)),
        categories_(std::move(categories)),
        category_counts_(std::move(category_counts)),
        takes_missing_(takes_missing),
        labels_(std::move(labels)),
        places_(std::move(places)),
        answers_(answers),
        is_categorical_(category_counts_.size()) {
    require((names_.empty() || names_.size() == is_categorical_.size()) &&
                categories_.size() <= is_categorical_.size(),
            "The names do not match the model's columns.");
    for (std::size_t j = 0; j < categories_.size(); ++j)
      is_categorical_[j] = categories_[j].is_none() ? 0 : 1;
  }

  [[nodiscard]] py::object predict(py::handle row) const {
    std::vector<double> values;
    const std::optional<StreamBatch> batch = read(row, false, values);
    if (!batch) return py::none();
    return model_.predict(*batch, revision_, 1);
  }

  [[nodiscard]] bool learn(py::handle row, py::handle answer) const {
    PyObject* own = answer.ptr();
    if (PyList_CheckExact(own) && PyList_GET_SIZE(own) == 1) own = PyList_GET_ITEM(own, 0);
    if (labels_) {
      own = PyDict_GetItemWithError(labels_->ptr(), own);
      PyErr_Clear();  // a batch's labels cannot be hashed
    }
    const std::optional<double> target = plain_number(own);
    if (!target || !std::isfinite(*target)) return false;
    std::vector<double> values;
    std::optional<StreamBatch> batch = read(row, true, values);
    if (!batch) return false;
    batch->targets = {&*target, 1};
    return model_.learn(*batch, revision_, revision_, nullptr, 1);
  }

 private:
  // The Python layer adds a new key's column, and names the column of a value that is refused.
  bool read_values(py::handle row, bool learns, std::vector<double>& values) const {
    const std::optional<std::size_t> found = read_present(row, names_, categories_, values.data());
    if (!found || (learns && std::cmp_not_equal(*found, PyDict_Size(row.ptr())))) return false;
    for (std::size_t j = 0; j < values.size(); ++j) {
      if (!is_allowed(values[j], takes_missing_) ||
          (is_categorical_[j] != 0 && values[j] >= static_cast<double>(category_counts_[j])))
        return false;
    }
    return true;
  }

  std::optional<StreamBatch> read(py::handle row, bool learns, std::vector<double>& values) const {
    const auto columns = static_cast<std::int32_t>(is_categorical_.size());
    StreamBatch batch{{1, columns, {}}, is_categorical_, places_, answers_};
    if (!names_.empty()) {
      if (!PyDict_CheckExact(row.ptr())) return std::nullopt;
      values.resize(columns);
      if (!read_values(row, learns, values)) return std::nullopt;
      batch.table.blocks = {{reinterpret_cast<const std::byte*>(values.data()), Dtype::f64, 0,
                             sizeof(double), 0, columns}};
      return batch;
    }
    // A subclass may be masked.
    if (!categories_.empty() || !py::type::handle_of(row).is(array_type_)) return std::nullopt;
    const auto array = py::reinterpret_borrow<py::array>(row);
    const bool is_single = py::isinstance<py::array_t<float, 0>>(row);
    if (!(is_single || py::isinstance<py::array_t<double, 0>>(row)) || array.ndim() != 2 ||
        array.shape(0) != 1 || array.shape(1) != columns)
      return std::nullopt;
    batch.table.blocks = {{static_cast<const std::byte*>(array.data()),
                           is_single ? Dtype::f32 : Dtype::f64, 0, array.strides(1), 0, columns}};
    return batch;
  }

  SharedStream& model_;
  std::int64_t revision_;
  py::tuple names_;
  py::tuple categories_;
  std::vector<std::int64_t> category_counts_;
  bool takes_missing_;
  std::optional<py::dict> labels_;  // a classifier's, with their numbers
  std::vector<std::int64_t> places_;
  std::size_t answers_;
  std::vector<std::uint8_t> is_categorical_;
  py::object array_type_ = py::module_::import("numpy").attr("ndarray");
};

}  // namespace hornbeam
