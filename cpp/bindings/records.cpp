// The passes that turn records and categories into numbers.
#include "bindings/records.hpp"

#include "bindings/families.hpp"
#include "core/rounding.hpp"
#include "data/categories.hpp"

namespace hornbeam {
namespace {

// Of a dict or a list of them. None if any is declined.
py::object read_records(py::handle records, const py::array& names,
                        const std::vector<Lookup>& lookups, bool absent_is_missing,
                        bool declines_new) {
  const bool is_list = PyList_Check(records.ptr());
  const py::ssize_t count = is_list ? PyList_GET_SIZE(records.ptr()) : 1;
  Array<double> rows({count, names.size()});
  for (py::ssize_t i = 0; i < count; ++i) {
    if (i % 4096 == 4095 && PyErr_CheckSignals() != 0) throw py::error_already_set();
    const auto record =
        py::reinterpret_borrow<py::object>(is_list ? PyList_GetItem(records.ptr(), i) : records);
    if (!record) throw py::error_already_set();
    if (!read_record(record, names, lookups, {absent_is_missing, declines_new}, count,
                     rows.mutable_data() + (i * names.size())))
      return py::none();
  }
  return rows;
}

py::object match_categories(const Blocks& column, const Array<double>& categories,
                            const Array<std::int32_t>& numbers) {
  const Table table = table_of(column);
  Array<std::int32_t> found(table.rows);
  if (!number_categories(table, span_of(categories), span_of(numbers), found.mutable_data()))
    return py::none();
  return found;
}

// Numbers the codes anew in order of appearance, with -1 for those under 0. Also returns each
// one's first row.
py::tuple renumber_codes(const Array<std::int32_t>& given) {
  const std::span<const std::int32_t> codes = span_of(given);
  Array<std::int32_t> renumbered(std::ssize(codes));
  std::int32_t* const out = renumbered.mutable_data();
  std::vector<std::int32_t> numbers;
  std::vector<std::int64_t> first_rows;
  for (std::int64_t row = 0; row < std::ssize(codes); ++row) {
    const std::int32_t code = codes[row];
    if (code >= std::ssize(numbers)) numbers.resize(std::size_t{1} + code, -1);
    if (code >= 0 && numbers[code] < 0) {
      numbers[code] = static_cast<std::int32_t>(first_rows.size());
      first_rows.push_back(row);
    }
    out[row] = code < 0 ? -1 : numbers[code];
  }
  return py::make_tuple(renumbered, array_of(first_rows));
}

}  // namespace

void register_records(py::module_& module) {
  module.def("read_records", read_records);
  module.def("match_categories", match_categories);
  module.def("renumber_codes", renumber_codes);
  module.attr("sum_rounding") = sum_rounding;
  module.attr("float32_sum_rounding") = float32_sum_rounding;
}

}  // namespace hornbeam
