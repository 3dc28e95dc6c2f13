// Operator cases with a few bytes changed. The arguments are a suite, a runtime's version and a number of
// models.

#include "cases.hpp"
#include "isolation.hpp"

// Lists where a protobuf has numbers and tensors' bytes, whose change leaves it well-formed. False if it is
// no protobuf.
static bool find_values(const std::string &bytes, size_t at, size_t end, std::vector<size_t> &places) {
  const auto varint = [&] {
    uint64_t value = 0;
    for (int shift = 0; at < end && shift < 64; shift += 7) {
      value |= uint64_t(bytes[at] & 0x7f) << shift;
      if (!(bytes[at++] & 0x80)) break;
    }
    return value;
  };
  enum { NUMBER = 0, NESTED = 2, FLOAT = 5, RAW_DATA = 9 << 3 | NESTED };
  while (at < end) {
    const uint64_t tag = varint(), type = tag & 7;
    if (at == end || (type != NUMBER && type != NESTED && type != FLOAT)) return false;
    if (type != NESTED) places.push_back(at);
    const uint64_t value = type == FLOAT ? 4 : varint(), size = type == NUMBER ? 0 : value;
    if (size > end - at) return false;
    if (tag == RAW_DATA) {
      // The lowest and the highest byte of the first few, if they are of 64 bits.
      for (size_t i = 0; i < std::min<size_t>(size / 8, 4); i++)
        places.insert(places.end(), {at + 8 * i, at + 8 * i + 7});
    } else if (std::vector<size_t> inner; type == NESTED && find_values(bytes, at, at + size, inner)) {
      places.insert(places.end(), inner.begin(), inner.end());
    }
    at += size;
  }
  return true;
}

static std::string damaged(std::string bytes, Random &random) {
  std::vector<size_t> places;
  CHECK(find_values(bytes, 0, bytes.size(), places));
  for (int changes = 1 + random.below(2); changes--;) {
    char &byte = bytes[random.below(8) ? places[random.below(places.size())] : random.below(bytes.size())];
    const int choices[] = {0, 0, 1, 0x7f, byte + 1, byte - 1, int(random.below(256))};
    byte = choices[random.below(COUNT(choices))];
  }
  return bytes;
}

static ebb_status try_out(const Case &test, const std::string &bytes) {
  auto options = sized<ebb_model_options>();
  options.threads = 1;
  options.memory_limit = 256 * MIB;
  options.token = new_token();
  // A load has no timeout of its own.
  static ebb_token token;
  token = options.token;
  signal(SIGALRM, [](int) { ebb->cancel(token, nullptr); });
  alarm(3);
  ebb_model model;
  ebb_status status = ebb->load_bytes(engine, bytes.data(), bytes.size(), &options, &model, nullptr);
  alarm(0);
  OK(release_token, options.token);
  if (status != EBB_OK) return status;

  std::vector<ebb_input> inputs;
  for (const auto &[name, value] : test.inputs) {
    if (value.kind == EBB_KIND_TENSOR) inputs.push_back({name, value.tensor, {}});
  }
  const auto timeout = timeout_of(500);
  ebb_result result;
  status = ebb->run(model, inputs.data(), inputs.size(), &timeout, &result, nullptr);
  if (status == EBB_OK) read_all(model, result);
  OK(release_model, model);
  return status;
}

ENGINE_SCENARIO(sweep) {
  auto options = engine_options();
  options.log = nullptr;
  restart_on(arguments[1], options);
  const ebb_model iris = load(iris_path());
  const std::string cases = read_file(arguments[0] + std::string("/cases.bin"));
  const long wanted = atol(arguments[2]);
  long tried = 0, outcomes[EBB_CRASHED + 1] = {};
  Random random{16};
  for (Reader reader{cases.data()}; tried < wanted;) {
    if (reader.at == cases.data() + cases.size()) reader.at = cases.data();
    const Case test(reader);
    if (test.length > 4 * KIB) continue;
    const std::string bytes = read_file(test.path);
    // An old runtime refuses the newer cases however they are damaged.
    if (try_out(test, bytes) != EBB_OK) continue;
    for (int copy = 0; copy < 4; copy++, tried++) outcomes[try_out(test, damaged(bytes, random))]++;
  }
  check_iris(iris);
  printf("%ld models: %ld ran, %ld crashed the helper, %ld were stopped\n", tried, outcomes[EBB_OK],
         outcomes[EBB_CRASHED], outcomes[EBB_TIMED_OUT] + outcomes[EBB_CANCELLED]);
  CHECK(outcomes[EBB_OK] > tried / 5 && outcomes[EBB_INVALID_MODEL] > tried / 10);
  CHECK_INT(outcomes[EBB_INTERNAL], ==, 0);
}
