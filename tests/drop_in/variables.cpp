// Clients for the drop-in's variables. The driver sets those, and reads the report.

#include "client.hpp"

CLIENT(minilm) {
  Ort::Env env;
  Ort::Session session(env, model_path("minilm"), with_threads(2));
  run_minilm(session, 128);
}

// One is released, one is unloaded, and one is still there at exit.
SCENARIO(three_ends) {
  for (bool unloads : {true, false}) {
    open_library();
    Ort::Env &env = leaked_env();
    if (unloads) Ort::Session(env, arguments[0], with_threads(1));
    const Bytes bytes(special("wide.onnx"));
    Ort::Session(env, bytes.data(), bytes.size(), with_threads(3)).release();
    if (unloads) close_library();
  }
}

// The limit is 64 MiB. The argument says whether the workers are the environment's.
CLIENT(over_the_limit) {
  Ort::ThreadingOptions pools;
  pools.SetGlobalIntraOpNumThreads(2).SetGlobalInterOpNumThreads(1);
  Ort::Env env(pools, ORT_LOGGING_LEVEL_FATAL);
  Ort::SessionOptions options = with_threads(2);
  if (strcmp(arguments[0], "global") == 0) options.DisablePerSessionThreads();
  CHECK_FAILS("memory limit is 67108864", Ort::Session(env, model_path("minilm"), options));
  CHECK_FAILS("memory limit", Ort::Session(env, small("fill_400_mib.onnx").c_str(), options));

  Ort::Session session(env, small("fill_and_sum.onnx").c_str(), options);
  std::vector<int64_t> shape{100 << 20};
  const Ort::Value value = wrap(shape);
  const char *input = "shape", *output = "sum";
  CHECK_FAILS("memory limit", session.Run(Ort::RunOptions(), &input, &value, 1, &output, 1));
  CHECK_INT(take_snapshot().anonymous_bytes, <, 64 * MIB);
  shape[0] = 1 << 20;
  session.Run(Ort::RunOptions(), &input, &value, 1, &output, 1);
}
