// Generates text with a decoder whose key-value cache stays in place, and prints it as token numbers.
//
//     c++ -std=c++17 -Iffi/include ffi/examples/generate.cpp -o generate
//     ./generate target/release/libebb.so model.onnx 50 1 504 3108
//
// That is 50 tokens after the prompt 1 504 3108. The model is laid out as onnxruntime-genai's builder does it
// for the CPU: its attention is GroupQueryAttention, which is made to append to the cache that it reads.

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <ebb.hpp>
#include <string>
#include <vector>

using Tokens = std::vector<int64_t>;

class Generator {
 public:
  // The cache has room for `capacity` tokens.
  Generator(const ebb::Model &model, int64_t capacity) {
    const std::string past = "past_key_values.";
    std::vector<ebb::Input> inputs = inputs_for({0});
    ebb::BindOptions options;
    options.run.in_place = true;
    options.run.outputs = {"logits"};
    const ebb::ModelInfo info = model.info().value();
    for (const ebb::Port &port : info.inputs) {
      if (port.name.compare(0, past.size(), past) != 0) continue;
      const ebb::Shape &declared = port.type.shape.value();  // Batch, heads, positions, the size of a head.
      const ebb::Shape shape{1, declared.at(1), capacity, declared.at(3)};
      std::vector<float> &cache = caches_.emplace_back(shape[1] * shape[2] * shape[3]);
      inputs.emplace_back(port.name, ebb::Tensor(cache, shape));
      options.run.outputs.emplace_back("present." + port.name.substr(past.size()), ebb::Buffer(cache, shape));
    }
    binding_ = model.bind(inputs, options).value();
  }

  // Adds tokens to the text, and gives the likeliest one to follow.
  int64_t next_after(const Tokens &tokens) {
    // Only these two are looked up and checked again, however many cache tensors there are.
    binding_.rebind(inputs_for(tokens)).value();
    binding_.run().value();
    length_ += tokens.size();
    const auto logits = binding_.result()->tensor("logits")->as<float>().value();
    const float *last_row = logits.end() - logits.size() / tokens.size();
    return std::max_element(last_row, logits.end()) - last_row;
  }

 private:
  std::vector<ebb::Input> inputs_for(Tokens tokens) const {
    const int64_t added = tokens.size(), total = length_ + added;
    return {{"input_ids", ebb::Tensor(std::move(tokens), {1, added})},
            {"attention_mask", ebb::Tensor(Tokens(total, 1), {1, total})}};
  }

  int64_t length_ = 0;
  std::vector<std::vector<float>> caches_;
  ebb::Binding binding_;  // After the memory that it points to, so that it goes first.
};

int main(int argc, char **argv) try {
  if (argc < 5) {
    std::fprintf(stderr, "usage: %s PLUGIN DECODER COUNT TOKEN...\n", argv[0]);
    return 2;
  }
  const int64_t count = std::stoll(argv[3]);
  Tokens tokens;
  for (int i = 4; i < argc; i++) tokens.push_back(std::stoll(argv[i]));

  const auto plugin = ebb::Plugin::load(argv[1]).value();
  Generator generator(plugin.start()->load_file(argv[2]).value(), tokens.size() + count);
  for (int64_t i = 0; i < count; i++) {
    tokens = {generator.next_after(tokens)};
    std::printf("%" PRId64 "\n", tokens[0]);
  }
} catch (const std::exception &error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
