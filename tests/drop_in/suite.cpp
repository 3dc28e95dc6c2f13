// Runs a suite of tests/generate/suite.py through the runtime's own API, and prints a line for each case: a
// hash of every bit of its outputs, or its error.
//
//     suite run_suite FOLDER file|bytes STRIDE

#include "cases.hpp"
#include "client.hpp"

// The runtime numbers the newest three types in another order than ONNX does.
static ebb_tensor renumbered(ebb_tensor tensor) {
  if (tensor.dtype >= EBB_FLOAT8E8M0) tensor.dtype = tensor.dtype == EBB_FLOAT8E8M0 ? 26 : tensor.dtype - 1;
  return tensor;
}

static Ort::Value create(const Value &value) {
  if (value.kind == EBB_KIND_TENSOR && value.tensor.dtype != EBB_STRING)
    return wrap(renumbered(value.tensor));
  if (value.kind == EBB_KIND_TENSOR) {
    auto texts = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), value.tensor.shape,
                                          value.tensor.rank, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
    for (size_t i = 0; i < value.texts.size(); i++) {
      memcpy(texts.GetResizedStringTensorElementBuffer(i, value.texts[i].size), value.texts[i].data,
             value.texts[i].size);
    }
    return texts;
  }
  std::vector<Ort::Value> parts;
  for (const Value &part : value.parts) parts.push_back(create(part));
  return value.kind == EBB_KIND_MAP ? Ort::Value::CreateMap(parts[0], parts[1])
                                    : Ort::Value::CreateSequence(parts);
}

// By element type. Runtime 1.20 cannot be asked for a tensor's size.
static size_t bits_of(int type) {
  static const size_t bits[] = {0,  32, 8,  8,   16, 16, 32, 64, 0, 8, 16, 64,
                                32, 64, 64, 128, 16, 8,  8,  8,  8, 4, 4};
  CHECK_INT(type, <, COUNT(bits));
  return bits[type];
}

static void describe(const Ort::Value &value, std::string &bytes) {
  if (!value || !value.HasValue()) {
    bytes += "none";
  } else if (!value.IsTensor()) {
    for (size_t i = 0; i < value.GetCount(); i++)
      describe(value.GetValue(i, Ort::AllocatorWithDefaultOptions()), bytes);
  } else {
    const auto info = value.GetTensorTypeAndShapeInfo();
    const size_t count = info.GetElementCount();
    bytes += std::to_string(info.GetElementType());
    for (int64_t size : info.GetShape()) bytes += "x" + std::to_string(size);
    if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
      for (size_t i = 0; i < count; i++) bytes += value.GetStringTensorElement(i) + ",";
    } else if (count != 0) {
      const size_t size =
          api_version >= 23 ? value.GetTensorSizeInBytes() : (count * bits_of(info.GetElementType()) + 7) / 8;
      bytes.append(elements<char>(value), size);
    }
  }
}

static size_t hash_of_outputs(Ort::Env &env, const Case &test) {
  // A runtime refuses a model whose IR version is newer than it, even if it knows all that is in it.
  const Bytes model(test.path);
  const bool is_bytes = strcmp(arguments[1], "bytes") == 0;
  if (is_bytes && model.data()[0] == 0x08) model.data()[1] = std::min<char>(model.data()[1], 10);
  Ort::Session session = is_bytes ? Ort::Session(env, model.data(), model.size(), with_threads(1))
                                  : Ort::Session(env, test.path, with_threads(1));
  std::vector<const char *> input_names, output_names;
  std::vector<Ort::Value> inputs;
  for (const auto &[name, value] : test.inputs) {
    if (value.kind == EBB_KIND_NONE) continue;
    input_names.push_back(name);
    inputs.push_back(create(value));
  }
  for (const auto &output : test.outputs) output_names.push_back(output.first);
  std::string bytes =
      std::to_string(session.GetInputCount()) + std::to_string(session.GetOverridableInitializerCount());
  for (const Ort::Value &output : session.Run(Ort::RunOptions(), input_names.data(), inputs.data(),
                                              inputs.size(), output_names.data(), output_names.size())) {
    describe(output, bytes);
  }
  return std::hash<std::string>()(bytes);
}

SCENARIO(run_suite) {
  const Bytes cases(arguments[0] + std::string("/cases.bin"));
  open_library();
  Ort::Env env(ORT_LOGGING_LEVEL_FATAL);
  long index = 0;
  for (Reader reader{cases.data()}; reader.at < cases.data() + cases.size(); index++) {
    const Case test(reader);
    if (index % atol(arguments[2]) != 0) continue;
    try {
      printf("%s: ran %zx\n", test.name, hash_of_outputs(env, test));
    } catch (const Ort::Exception &error) {
      printf("%s: failed %d %.*s\n", test.name, error.GetOrtErrorCode(), int(strcspn(error.what(), "\n")),
             error.what());
    }
  }
}
