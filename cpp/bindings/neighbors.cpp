#include <variant>

#include "bindings/convert.hpp"
#include "bindings/families.hpp"
#include "neighbors/checked_copy.hpp"
#include "neighbors/kd_tree.hpp"
#include "neighbors/search.hpp"

namespace hornbeam {
namespace {

using namespace pybind11::literals;

py::tuple neighbors(const Features& rows, const Features& screened_rows, const Features& queries,
                    const Features& screened_queries, double power, bool is_cosine,
                    std::int32_t count, bool needs_distances, int threads) {
  Array<double> distances({needs_distances ? queries.rows() : 0, count});
  Array<std::int64_t> indices({queries.rows(), count});
  double* const near = needs_distances ? distances.mutable_data() : nullptr;
  run_job(threads, [&, which = indices.mutable_data()](Job& job) {
    find_neighbors(job, {rows, screened_rows}, {queries, screened_queries}, {power, is_cosine},
                   count, near, which);
  });
  return py::make_tuple(distances, indices);
}

struct AnyKdTree {
  std::variant<KdTree<float>, KdTree<double>> tree;
};

AnyKdTree build_tree(const Features& rows, int threads) {
  const std::vector<Block>& blocks = rows.table().blocks;
  const bool is_single = blocks.size() == 1 && fits_float(blocks[0].dtype);
  return run_job(threads, [&](Job& job) {
    return is_single ? AnyKdTree{KdTree<float>(job, rows)} : AnyKdTree{KdTree<double>(job, rows)};
  });
}

py::object neighbors_in_tree(const AnyKdTree& any, const Features& queries, double power,
                             std::int32_t count, int threads) {
  Array<double> distances({queries.rows(), count});
  Array<std::int64_t> indices({queries.rows(), count});
  const bool is_found = run_job(
      threads, [&, near = distances.mutable_data(), which = indices.mutable_data()](Job& job) {
        return std::visit(
            [&](const auto& tree) {
              return find_in_tree(job, tree, queries, power, count, near, which);
            },
            any.tree);
      });
  if (!is_found) return py::none();
  return py::make_tuple(distances, indices);
}

py::tuple lowest(const Blocks& blocks, std::int32_t count, int threads) {
  const Table table = table_of(blocks);
  Array<double> distances({table.rows, std::int64_t{count}});
  Array<std::int64_t> indices({table.rows, std::int64_t{count}});
  run_job(threads, [&, near = distances.mutable_data(), which = indices.mutable_data()](Job& job) {
    lowest_in_rows(job, table, count, near, which);
  });
  return py::make_tuple(distances, indices);
}

// A copy of floats or doubles in C order, or None if any is not finite.
py::object finite_copy(const py::array& rows, int threads) {
  const Dtype dtype = dtype_of(rows);
  require(rows.ndim() == 2 && dtype <= Dtype::f64 && (rows.flags() & py::array::c_style) != 0,
          "Expected contiguous rows of floats.");
  py::array copy(rows.dtype(), std::vector<py::ssize_t>{rows.shape(0), rows.shape(1)});
  const std::span<const std::byte> from(static_cast<const std::byte*>(rows.data()),
                                        static_cast<std::size_t>(rows.nbytes()));
  auto* const to = static_cast<std::byte*>(copy.mutable_data());
  if (!run_job(threads, [&](Job& job) { return copy_checked(job, from, dtype == Dtype::f32, to); }))
    return py::none();
  return py::reinterpret_borrow<py::object>(copy);
}

}  // namespace

void register_neighbors(py::module_& module) {
  module.def("find_neighbors", neighbors, "rows"_a, "screened_rows"_a, "queries"_a,
             "screened_queries"_a, "power"_a, "is_cosine"_a, "count"_a, "needs_distances"_a,
             "threads"_a);
  module.def("finite_copy", finite_copy, "rows"_a, "threads"_a);
  module.def("lowest_in_rows", lowest, "blocks"_a, "count"_a, "threads"_a);
  py::class_<AnyKdTree>(module, "KdTree")
      .def(py::init(&build_tree), "rows"_a, "threads"_a)
      .def("find", neighbors_in_tree, "queries"_a, "power"_a, "count"_a, "threads"_a);
}

}  // namespace hornbeam
