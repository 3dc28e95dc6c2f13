// Values that the caller makes, metadata, and what is said about a wrong input.

#include "engine.hpp"

ENGINE_CASE(every_element_type_goes_in_and_comes_out) {
  // By ONNX's type number.
  const int bits[] = {0,  32,  8,  8, 16, 16, 32, 64, 0, 8, 16, 64, 32, 64,
                      64, 128, 16, 8, 8,  8,  8,  4,  4, 4, 8,  2,  2};
  const Shape shape{5};
  for (int32_t dtype = EBB_FLOAT32; dtype <= EBB_INT2; dtype++) {
    if (dtype == EBB_STRING) continue;
    const std::vector<char> data((5 * bits[dtype] + 7) / 8, 1);
    ebb_tensor tensor{dtype, 1, shape.data(), data.data(), data.size()}, view;
    ebb_value value;
    if (dtype == EBB_COMPLEX64 || dtype == EBB_COMPLEX128) {  // ONNX Runtime has no such tensors.
      FAILS(EBB_UNSUPPORTED, "complex", create_tensor, engine, &tensor, &value);
      continue;
    }
    OK(create_tensor, engine, &tensor, &value);
    OK(value_tensor, value, &view);
    CHECK(view.dtype == dtype && view.rank == 1 && view.shape[0] == 5 && view.size_bytes == data.size());
    CHECK(view.data != data.data() && memcmp(view.data, data.data(), data.size()) == 0);
    tensor.size_bytes++;
    FAILS(EBB_INVALID_ARGUMENT, "bytes", create_tensor, engine, &tensor, &value);
  }
}

static ebb_value create(const ebb_tensor &tensor) {
  ebb_value value;
  OK(create_tensor, engine, &tensor, &value);
  return value;
}

ENGINE_CASE(wrong_sequences_and_maps) {
  const Floats floats({2}, 1), more_floats({3}, 1), matrix({2, 1}, 1);
  Integers keys({2}, 1);
  keys.data[1] = 2;
  const ebb_tensor key_view = keys.view(), float_view = floats.view(), more_view = more_floats.view(),
                   matrix_view = matrix.view();
  ebb_value map, sequence, made;
  OK(create_map, engine, &key_view, &float_view, &map);
  FAILS(EBB_INVALID_ARGUMENT, "int64 or string", create_map, engine, &float_view, &float_view, &made);
  FAILS(EBB_INVALID_ARGUMENT, "3", create_map, engine, &key_view, &more_view, &made);
  FAILS(EBB_INVALID_ARGUMENT, "", create_map, engine, &key_view, &matrix_view, &made);

  const ebb_value mixed[] = {create(key_view), create(float_view), map, create(float_view)};
  for (int first = 0; first < 3; first++)
    FAILS(EBB_INVALID_ARGUMENT, "", create_sequence, engine, 0, mixed + first, 2, &made);
  FAILS(EBB_INVALID_ARGUMENT, "", create_sequence, engine, 999, nullptr, 0, &made);
  FAILS(EBB_INVALID_ARGUMENT, "", create_sequence, engine, EBB_FLOAT32, nullptr, 1, &made);
  OK(create_sequence, engine, 0, mixed, 1, &sequence);
  FAILS(EBB_INVALID_ARGUMENT, "", create_sequence, engine, 0, &sequence, 1, &made);

  ebb_tensor view;
  FAILS(EBB_INVALID_ARGUMENT, "sequence", value_tensor, sequence, &view);
  FAILS(EBB_INVALID_ARGUMENT, "map", value_tensor, map, &view);
  FAILS(EBB_INVALID_ARGUMENT, "", value_element, mixed[0], 0, &made);
  FAILS(EBB_INVALID_ARGUMENT, "", value_element, map, 2, &made);
  for (uint64_t index : {uint64_t{1}, uint64_t{1} << 32, UINT64_MAX})
    FAILS(EBB_INVALID_ARGUMENT, "", value_element, sequence, index, &made);
  const ebb_result result = run(load(iris_path()), iris_input());
  FAILS(EBB_INVALID_ARGUMENT, "output_probability", result_tensor, result, "output_probability", &view);
}

// Requires a refusal whose message has all of `parts`.
static void refused(ebb_model model, const std::vector<ebb_input> &inputs,
                    std::initializer_list<const char *> parts) {
  ebb_result result;
  for (const char *part : parts)
    FAILS(EBB_INVALID_ARGUMENT, part, run, model, inputs.data(), inputs.size(), nullptr, &result);
}

ENGINE_CASE(a_wrong_input_says_what_was_expected_and_what_came) {
  const ebb_model model = load(iris_path());
  const Floats right({3, 4}, 1);
  refused(model, {}, {"input"});
  refused(model, {right.as("flowers")}, {"flowers", "input"});
  refused(model, {right.as("input"), right.as("input")}, {"input"});
  refused(model, {right.as(nullptr)}, {"name"});
  refused(model, {Integers({3, 4}, 1).as("input")}, {"input", "float", "int64"});
  refused(model, {Floats({3, 57}, 1).as("input")}, {"input", "4", "57"});
  refused(model, {Floats({12}, 1).as("input")}, {"input", "4", "12"});
  ebb_input input = right.as("input");
  input.tensor.size_bytes = 44;
  refused(model, {input}, {"input", "48", "44"});
  input = right.as("input");
  input.tensor.data = reinterpret_cast<const char *>(input.tensor.data) + 1;
  refused(model, {input}, {"input", "align"});
  input.tensor.dtype = 999;
  refused(model, {input}, {"input", "999"});

  ebb_value sequence;
  OK(create_sequence, engine, EBB_FLOAT32, nullptr, 0, &sequence);
  refused(model, {{"input", {}, sequence}}, {"input", "sequence"});
  refused(model, {{"input", {}, create(Integers({3, 4}, 1).view())}}, {"input", "float", "int64"});
  check_iris(model);
}

ENGINE_CASE(a_long_message_is_cut_between_characters) {
  const ebb_model model = load(iris_path());
  const Floats x({3, 4}, 1);
  for (std::string name : {"", "a", "aa"}) {
    while (name.size() < 5000) name += "潮";
    const ebb_input input = x.as(name.c_str());
    ebb_result result;
    ebb_error error;
    CHECK_INT(ebb->run(model, &input, 1, nullptr, &result, &error), ==, EBB_INVALID_ARGUMENT);
    const std::string message = error.message;
    CHECK_INT(message.size(), <, sizeof error.message);
    CHECK_INT(std::count(message.begin(), message.end(), "潮"[0]), ==,
              std::count(message.begin(), message.end(), "潮"[2]));
  }
}

ENGINE_CASE(overflowing_shapes) {
  const ebb_model model = load(generated("echo"));
  const float data[4] = {};
  const int64_t big = int64_t{1} << 62;
  // Each size is what the product comes to if it wraps.
  const std::pair<Shape, uint64_t> shapes[] = {{{big}, 0},
                                               {{big, 4}, 0},
                                               {{big + 1}, 4},
                                               {{int64_t{1} << 32, int64_t{1} << 32}, 0},
                                               {{-1, -1}, 4},
                                               {{-1, 0}, 0},
                                               {{INT64_MIN, 2}, 0},
                                               {{INT64_MAX, INT64_MAX}, 4},
                                               {{big / 2}, uint64_t{1} << 63},
                                               {Shape(EBB_MAX_RANK + 1, 1), 4}};
  for (const auto &[shape, size] : shapes) {
    const ebb_tensor tensor{EBB_FLOAT32, uint32_t(shape.size()), shape.data(), data, size};
    refused(model, {{"x", tensor, {}}}, {"x"});
    ebb_value value;
    FAILS(EBB_INVALID_ARGUMENT, "", create_tensor, engine, &tensor, &value);
  }
  CHECK_INT(tensor_of(run(model, Floats(Shape(EBB_MAX_RANK, 1), 1).as("x")), "x").rank, ==, EBB_MAX_RANK);
}

ENGINE_CASE(an_empty_output_whose_other_sizes_overflow) {
  Integers shape({2}, 0);
  shape.data[1] = int64_t{1} << 62;
  const ebb_result result = run(load(generated("fill")), shape.as("shape"));
  ebb_tensor y;
  FAILS(EBB_UNSUPPORTED, "float32[0, 4611686018427387904] is too large", result_tensor, result, "y", &y);
}

ENGINE_CASE(wrong_strings) {
  const ebb_model model = load(generated("texts"));
  const int64_t one = 1;
  for (const ebb_bytes &text : {ebb_bytes{nullptr, 3}, ebb_bytes{"abc", UINT64_MAX}}) {
    refused(model, {{"x", {EBB_STRING, 1, &one, &text, sizeof text}, {}}}, {"x"});
  }
  ebb_bytes nothing{nullptr, 0}, room;
  const ebb_input input{"x", {EBB_STRING, 1, &one, &nothing, sizeof nothing}, {}};
  CHECK_INT(static_cast<const ebb_bytes *>(tensor_of(run(model, input), "y").data)->size, ==, 0);
  const ebb_output output{"y", {EBB_STRING, 1, &one, &room, sizeof room}};
  auto options = sized<ebb_run_options>();
  options.outputs = &output;
  options.output_count = 1;
  FAILS(EBB_INVALID_ARGUMENT, "string", run, model, &input, 1, &options, nullptr);
}

ENGINE_CASE(an_operator_that_fails_is_named) {
  const ebb_model model = load(generated("gather"));
  const Integers outside({1}, 99);
  const ebb_input input = outside.as("i");
  ebb_result result;
  FAILS(EBB_RUN_FAILED, "Gather", run, model, &input, 1, nullptr, &result);
  FAILS(EBB_RUN_FAILED, "99", run, model, &input, 1, nullptr, &result);
  CHECK(is_filled(tensor_of(run(model, Integers({1}, 2).as("i")), "y"), 1, 3));
}

static std::string describe(const ebb_type &type) {
  const char *const kinds[] = {"none", "tensor", "sequence", "map", "optional", "other"};
  std::string text = kinds[type.kind] + std::to_string(type.dtype);
  if (type.kind == EBB_KIND_TENSOR && type.rank < 0) text += " any";
  for (int64_t i = 0; i < type.rank; i++)
    text += " " + (type.dimension_names[i] + std::to_string(type.shape[i]));
  return type.element ? text + "(" + describe(*type.element) + ")" : text;
}

static std::string describe(const ebb_port *ports, size_t count) {
  std::string text;
  for (size_t i = 0; i < count; i++) text += ports[i].name + (": " + describe(*ports[i].value_type)) + "; ";
  return text;
}

#define CHECK_TEXT(got, want)                     \
  if (const std::string text = got; text != want) \
  FAIL("%s is \"%s\"; expected \"%s\"", #got, text.c_str(), want)

ENGINE_CASE(model_metadata) {
  auto options = sized<ebb_model_options>();
  // Plain, then writing a prepared model, then reading it: optimizing must not show.
  for (const char *cache : {static_cast<const char *>(nullptr), "cache", "cache"}) {
    options.cache_dir = cache;
    const ebb_model_info info = info_of(load(generated("arithmetic"), options));
    CHECK_TEXT(describe(info.inputs, info.input_count), "x: tensor1 batch-1 4; ");
    CHECK_TEXT(describe(info.outputs, 1), "sum: tensor1 batch-1 4; ");
    CHECK_INT(info.output_count, ==, 2);
    CHECK_TEXT(info.producer, "tide tables");
    CHECK_TEXT(info.graph_name, "arithmetic");
    CHECK_TEXT(info.domain, "org.example");
    CHECK_TEXT(info.description, "Adds and doubles. 潮");
    CHECK_INT(info.version, ==, 7);
    std::string opsets, keys;
    for (size_t i = 0; i < info.opset_count; i++)
      opsets += info.opsets[i].name + ("=" + std::to_string(info.opsets[i].value)) + " ";
    for (size_t i = 0; i < info.metadata_count; i++)
      keys += info.metadata[i].key + ("=" + std::string(info.metadata[i].value)) + " ";
    CHECK_TEXT(opsets, "ai.onnx=21 ai.onnx.ml=3 ");
    CHECK_TEXT(keys, "author=nobody empty= zebra=last ");
  }
  const ebb_model_info info = info_of(load(generated("ports")));
  CHECK_TEXT(describe(info.inputs, info.input_count),
             "scalar: tensor1; any_rank: tensor3 any; maps: sequence0(map8(tensor1)); maybe: "
             "optional0(tensor7 n-1); ");
  CHECK(!*info.producer && !*info.domain && !*info.description && info.metadata_count == 0);
}

ENGINE_CASE(engine_metadata) {
  auto info = sized<ebb_engine_info>();
  OK(engine_info, engine, &info);
  CHECK_INT(info.threads, ==, 2);
  CHECK(*info.plugin_version && *info.runtime_version && has(info.runtime_path, info.runtime_version));
  CHECK_TEXT(info.runtime_path, required_env("EBB_RUNTIME"));
  CHECK_INT(info.module_count, >=, 2);
  CHECK_TEXT(info.modules[0].path, info.runtime_path);
  CHECK_INT(info.helper_pid, ==, isolated() ? runtime_process() : 0);
  CHECK_TEXT(info.providers[info.provider_count - 1], "CPUExecutionProvider");
  const int memory = open(runtime_file("mem"), O_RDONLY);
  for (size_t i = 0; i < info.module_count; i++) {
    char magic[4];
    CHECK_INT(pread(memory, magic, sizeof magic, info.modules[i].base), ==, sizeof magic);
    CHECK(memcmp(magic, "\177ELF", sizeof magic) == 0 && info.modules[i].size > 0);
  }
  close(memory);
}
