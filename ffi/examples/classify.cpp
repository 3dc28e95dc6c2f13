// Classifies three flowers with the iris model, then unloads the plugin.
//
//     c++ -std=c++17 -Iffi/include ffi/examples/classify.cpp -o classify
//     ./classify target/release/libebb.so host/cli/assets/iris.onnx
//
// Before glibc 2.34, add the flags that docs/install.md gives under "Without the packages".

#include <cinttypes>
#include <cstdio>
#include <ebb.hpp>

static void classify(const ebb::Plugin &plugin, const char *path) {
  const float flowers[] = {6.1f, 2.8f, 4.7f, 1.2f, 5.7f, 3.8f, 1.7f, 0.3f, 7.7f, 2.6f, 6.9f, 2.3f};

  auto engine = plugin.start().value();
  auto model = engine.load_file(path).value();
  auto result = model.run({{"input", ebb::Tensor(flowers, {3, 4})}}).value();

  auto labels = result.tensor("output_label")->as<int64_t>().value();
  auto maps = result.value("output_probability").value();  // A sequence of maps from class to probability.
  for (size_t row = 0; row < labels.size(); row++) {
    auto probabilities = maps.element(row)->element(1)->tensor()->as<float>().value();
    std::printf("flower %zu: class %" PRId64 " (%.2f)\n", row, labels[row], probabilities[labels[row]]);
  }
}

int main(int argc, char **argv) try {
  if (argc != 3) {
    std::fprintf(stderr, "usage: %s PLUGIN IRIS_MODEL\n", argv[0]);
    return 2;
  }
  auto plugin = ebb::Plugin::load(argv[1]).value();
  classify(plugin, argv[2]);
  // The library stays while other code in this process has it open, which is no fault of ours.
  const auto unloaded = plugin.unload();
  std::puts(unloaded ? "unloaded" : unloaded.message());
} catch (const ebb::Error &error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
