#include "bindings/forest_state.hpp"

#include <algorithm>
#include <functional>
#include <string>
#include <type_traits>

#include "core/parallel.hpp"

namespace hornbeam {
namespace {

template <class ArrayOf>
using ElementOf = typename std::remove_cvref_t<std::invoke_result_t<ArrayOf, Tree&>>::value_type;

std::string sizes_name(const char* name) { return std::string(name) + "_sizes"; }

template <class T>
Array<T> named(const py::dict& arrays, const std::string& name) {
  // Without forcecast, NumPy converts only where no value can change.
  auto array = arrays.contains(name) ? Array<T>::ensure(arrays[name.c_str()]) : py::object();
  if (!array) throw py::value_error("Damaged model: '" + name + "' is missing or of a wrong type.");
  return array;
}

}  // namespace

py::dict forest_to_arrays(const Forest& forest, int threads) {
  std::vector<Tree> trees(forest.size());
  run_job(threads, [&](Job& job) {
    parallel_for(job, trees.size(), threads,
                 [&](std::size_t i, int /*worker*/) { trees[i] = forest.plain(i); });
  });
  py::dict arrays;
  for_each_array([&](const char* name, auto array_in) {
    std::vector<std::int64_t> sizes;
    py::ssize_t total = 0;
    for (const Tree& tree : trees) total += sizes.emplace_back(std::ssize(array_in(tree)));
    if (total == 0) return;
    Array<ElementOf<decltype(array_in)>> joined(total);
    auto* out = joined.mutable_data();
    for (Tree& tree : trees) {
      const auto part = std::move(array_in(tree));  // freed as it is copied
      out = std::copy(part.begin(), part.end(), out);
    }
    arrays[name] = joined;
    arrays[sizes_name(name).c_str()] = array_of(sizes);
  });
  return arrays;
}

Forest forest_from_arrays(const Task& task, const py::dict& arrays, int threads) {
  check(task);
  const std::size_t count = named<std::int64_t>(arrays, sizes_name("columns")).size();
  require(count > 0, "Damaged model: it has no trees.");
  std::vector<py::object> kept_alive;
  std::vector<std::function<void(Tree&, std::size_t)>> readers;
  for_each_array([&](const char* name, auto array_in) {
    if (!arrays.contains(name) && !arrays.contains(sizes_name(name))) return;  // empty
    const auto joined = named<ElementOf<decltype(array_in)>>(arrays, name);
    const auto sizes = named<std::int64_t>(arrays, sizes_name(name));
    auto rest = span_of(joined);
    std::vector<decltype(rest)> parts;
    for (const std::int64_t size : span_of(sizes)) {
      require(size >= 0 && size <= std::ssize(rest), "Damaged model: an array is too short.");
      parts.push_back(rest.first(size));
      rest = rest.subspan(size);
    }
    require(rest.empty() && parts.size() == count, "Damaged model: its arrays' sizes disagree.");
    kept_alive.push_back(joined);
    readers.emplace_back([array_in, parts](Tree& tree, std::size_t i) {
      array_in(tree).assign(parts[i].begin(), parts[i].end());
    });
  });

  Forest forest = Forest::with_room(task, count);
  run_job(threads, [&](Job& job) {
    parallel_for(job, count, threads, [&](std::size_t i, int /*worker*/) {
      Tree tree;
      for (const auto& read : readers) read(tree, i);
      check(tree, task);
      forest.set(i, std::move(tree));
    });
  });
  return forest;
}

}  // namespace hornbeam
