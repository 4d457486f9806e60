// One tree, node by node.

#include "bindings/convert.hpp"
#include "bindings/families.hpp"
#include "serving/forest.hpp"
#include "tree/model/describe.hpp"
#include "tree/prune/prune.hpp"

namespace hornbeam {
namespace {

using namespace pybind11::literals;
using Node = LinkedTree::Node;

template <class T, class Read>
Array<T> by_node(const LinkedTree& tree, const Read& read) {
  Array<T> array(tree.size());
  std::ranges::transform(tree.nodes, array.mutable_data(), read);
  return array;
}

// With scikit-learn's names, and its marks for what a leaf lacks.
py::dict arrays_of(const LinkedTree& tree) {
  const auto of_splits = [&]<class T>(T at_leaves, const auto& read) {
    return by_node<T>(tree, [&](const Node& node) {
      return node.is_leaf() ? at_leaves : static_cast<T>(read(node));
    });
  };
  const auto threshold = [&](const Node& split) {
    return split.entries > 0 ? NAN : tree.tree.thresholds[split.index];
  };
  const auto impurities =
      run_job(1, [&](Job& job) { return describe(job, tree, nullptr).impurities; });
  constexpr std::int64_t none = -1;
  return py::dict(
      "children_left"_a =
          of_splits(none, [&](const Node& split) { return tree.children(split).front(); }),
      "children_right"_a =
          of_splits(none, [&](const Node& split) { return tree.children(split).back(); }),
      "feature"_a = of_splits(std::int64_t{-2}, [](const Node& split) { return split.column; }),
      "threshold"_a = of_splits(-2.0, threshold),
      "missing_go_to_left"_a = of_splits(
          std::uint8_t{}, [&](const Node& split) { return tree.tree.missing_left[split.index]; }),
      "parent"_a = by_node<std::int64_t>(tree, &Node::parent),
      "depth"_a = by_node<std::int64_t>(tree, &Node::depth),
      "n_node_samples"_a = by_node<std::int64_t>(tree, &Node::rows),
      "weighted_n_node_samples"_a = by_node<double>(tree, &Node::weight),
      "impurity"_a = array_of(impurities));
}

Array<double> values_of(const LinkedTree& tree) {
  Array<double> values({tree.size(), tree.task.width()});
  run_job(1, [&, out = values.mutable_data()](Job& job) { describe(job, tree, out); });
  return values;
}

// The nodes from the root to each leaf, as the row pointers and indices of a CSR matrix.
py::tuple paths_to(const LinkedTree& tree, const Array<std::int64_t>& leaves) {
  Array<std::int64_t> starts(leaves.size() + 1);
  std::int64_t* end = starts.mutable_data();
  *end = 0;
  for (const std::int64_t leaf : span_of(leaves)) {
    end[1] = end[0] + tree.nodes.at(leaf).depth + 1;
    ++end;
  }
  Array<std::int32_t> nodes(*end);
  end = starts.mutable_data();
  for (const std::int64_t leaf : span_of(leaves)) {
    std::int32_t* out = nodes.mutable_data() + *++end;
    for (auto node = static_cast<std::int32_t>(leaf); node >= 0; node = tree.nodes[node].parent)
      *--out = node;
  }
  return py::make_tuple(starts, nodes);
}

template <class Prune>
Forest pruned(const LinkedTree& tree, const Prune& prune) {
  return run_job(1, [&](Job& job) {
    Forest forest = Forest::with_room(tree.task, 1);
    forest.set(0, prune(job));
    return forest;
  });
}

std::vector<std::int32_t> listed(std::span<const std::int32_t> values) {
  return {values.begin(), values.end()};
}

}  // namespace

void register_nodes(py::module_& module) {
  py::class_<LinkedTree>(module, "Nodes")
      .def(py::init([](const Forest& forest, std::size_t index) {
             require(index < forest.size(), "The forest has no such tree.");
             return forest.linked(index);
           }),
           "forest"_a, "index"_a = 0, py::keep_alive<1, 2>())
      .def("__len__", &LinkedTree::size)
      .def("arrays", arrays_of)
      .def("values", values_of)
      .def("paths", paths_to, "leaves"_a)
      .def(
          "children",
          [](const LinkedTree& self, std::size_t node) {
            return listed(self.children(self.nodes.at(node)));
          },
          "node"_a)
      .def(
          "categories",
          [](const LinkedTree& self, std::size_t node) {
            return self.nodes.at(node).is_leaf() ? listed({})
                                                 : listed(self.categories(self.nodes[node]));
          },
          "node"_a)
      .def("pruning_alphas",
           [](const LinkedTree& self) {
             return array_of(run_job(1, [&](Job& job) { return pruning_alphas(job, self); }));
           })
      .def(
          "pruned_by_complexity",
          [](const LinkedTree& self, double alpha) {
            return pruned(self, [&](Job& job) { return prune_by_complexity(job, self, alpha); });
          },
          "alpha"_a)
      .def(
          "pruned_by_costs",
          [](const LinkedTree& self, const Array<double>& costs) {
            return pruned(self, [&, node_costs = span_of(costs)](Job& job) {
              return prune_by_costs(job, self, node_costs);
            });
          },
          "costs"_a);
}

}  // namespace hornbeam
