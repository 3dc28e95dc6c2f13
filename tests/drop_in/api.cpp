// The parts of the runtime's API. Where a scenario prints, the drop-in must print what plain does.

#include <semaphore.h>

#include <atomic>

#include "client.hpp"

// Runs `work` on each of the host's threads at once.
template <typename Work>
static void on_threads(Work work) {
  const auto body = [](void *work) -> void * { return (*static_cast<Work *>(work))(), nullptr; };
  for (host_thread &thread : threads) spawn(&thread, body, &work);
  for (host_thread &thread : threads) join(&thread);
}

THREADED_CLIENT(any_thread_can_call) {
  Ort::Env env;
  Ort::Session shared(env, iris_path(), with_threads(2));
  std::vector<Ort::Value> made_here[THREADS];
  for (auto &values : made_here) {
    for (int64_t size : {10, 100'000}) {
      values.push_back(Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(), &size, 1));
    }
  }
  std::atomic<int> next{0};
  on_threads([&] {
    made_here[next++].clear();
    for (int round = 0; round < 5; round++) {
      Ort::Session own(env, iris_path(), with_threads(2));
      for (int i = 0; i < 200; i++) run_iris(i % 2 ? own : shared);
    }
  });
}

CLIENT(allocators) {
  Ort::Env env;
  Ort::Session session(env, iris_path(), with_threads(1));
  Ort::Allocator of_session(session, cpu());
  OrtAllocator *const both[] = {Ort::AllocatorWithDefaultOptions(), of_session};
  for (OrtAllocator *allocator : both) {
    void *block = allocator->Alloc(allocator, MIB), *reserved = nullptr;
    if (allocator->Reserve) reserved = allocator->Reserve(allocator, 100);
    memset(block, 1, MIB);
    allocator->Free(allocator, block);
    allocator->Free(allocator, reserved);
    puts(Ort::ConstMemoryInfo(allocator->Info(allocator)).GetAllocatorName().c_str());
    puts(session.GetInputNameAllocated(0, allocator).get());
    if (api_version >= 23) Ort::UnownedAllocator(allocator).GetStats();
    const int64_t absurd = 1L << 50;
    failure_of([&] { Ort::Value::CreateTensor<float>(allocator, &absurd, 1); });
    // Plain throws through the C interface.
    if (is_drop_in()) CHECK(!allocator->Alloc(allocator, absurd));
  }
  CHECK(both[0] == static_cast<OrtAllocator *>(Ort::AllocatorWithDefaultOptions()));
}

struct CountingAllocator : OrtAllocator {
  CountingAllocator() : OrtAllocator{} {
    version = 17;
    Alloc = [](OrtAllocator *self, size_t size) {
      if (size >= 100 * MIB) throw std::length_error("over the host's budget");
      static_cast<CountingAllocator *>(self)->live++;
      return aligned_alloc(64, size / 64 * 64 + 128);
    };
    Free = [](OrtAllocator *self, void *block) {
      static_cast<CountingAllocator *>(self)->live -= block != nullptr;
      free(block);
    };
    Info = [](const OrtAllocator *self) -> const OrtMemoryInfo * {
      return static_cast<const CountingAllocator *>(self)->info;
    };
  }
  Ort::MemoryInfo info = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  int live = 0;
};

CLIENT(the_hosts_allocator) {
  Ort::Env env;
  CountingAllocator allocator;
  Ort::ThrowOnError(Ort::GetApi().RegisterAllocator(env, &allocator));
  if (api_version >= 23)
    CHECK(static_cast<OrtAllocator *>(env.GetSharedAllocator(allocator.info)) == &allocator);
  Ort::SessionOptions options = with_threads(1);
  options.AddConfigEntry("session.use_env_allocators", "1");
  {
    Ort::Session session(env, small("fill.onnx").c_str(), options);
    std::vector<int64_t> shape{10};
    const Ort::Value value = wrap(shape);
    const char *input = "shape", *output = "y";
    const auto outputs = session.Run(Ort::RunOptions(), &input, &value, 1, &output, 1);
    CHECK_INT(allocator.live, >, 0);
    shape[0] = 100 * MIB;
    CHECK_FAILS("over the host's budget", session.Run(Ort::RunOptions(), &input, &value, 1, &output, 1));
  }
  const int64_t too_many = 100 * MIB;
  CHECK_FAILS("over the host's budget", Ort::Value::CreateTensor<float>(&allocator, &too_many, 1));
  CHECK_INT(allocator.live, ==, 0);
  Ort::ThrowOnError(Ort::GetApi().UnregisterAllocator(env, allocator.info));
}

// As a binding for another language makes them, each at an address of its own. The loggers are never called.
CLIENT(countless_allocators_and_loggers) {
  constexpr size_t MANY = 100'000;
  const Bytes room(model_path("minilm"));
  auto *allocators = reinterpret_cast<OrtAllocator *>(room.data());
  OrtAllocator model{};
  model.version = 17;
  model.Alloc = [](OrtAllocator *self, size_t) -> void * { return self; };
  std::fill_n(allocators, MANY, model);
  Ort::SessionOptions options;
  const long before = take_snapshot().anonymous_bytes;
  for (OrtAllocator *allocator = allocators; allocator < allocators + MANY; allocator++) {
    void *block;
    CHECK(!Ort::GetApi().AllocatorAlloc(allocator, 1, &block) && block == allocator);
    CHECK(!Ort::GetApi().SetUserLoggingFunction(options, reinterpret_cast<OrtLoggingFunction>(allocator),
                                                nullptr));
  }
  CHECK_INT(take_snapshot().anonymous_bytes - before, <, 6 * MIB);
  Ort::AllocatorWithDefaultOptions allocator;
  allocator.Free(allocator.Alloc(1));
  CHECK(Ort::GetApi().GetModelEditorApi());
}

CLIENT(io_binding) {
  Ort::Env env;
  Ort::Session session(env, iris_path(), with_threads(1));
  Ort::IoBinding binding(session);
  std::vector<int64_t> labels(3);
  const Ort::Value flowers = wrap(iris_input().tensor), into = wrap(labels);
  binding.BindInput(IRIS_INPUT, flowers);
  binding.BindOutput(IRIS_LABEL, into);
  binding.BindOutput("output_probability", cpu());
  session.Run(Ort::RunOptions(), binding);
  check_labels(into);
  for (const std::string &name : binding.GetOutputNames()) puts(name.c_str());
  const Ort::AllocatorWithDefaultOptions allocator;
  const Ort::Value first_map = binding.GetOutputValues()[1].GetValue(0, allocator);
  printf("%a\n", first_map.GetValue(1, allocator).GetTensorMutableData<float>()[1]);
}

struct Pending {
  Ort::Session *session;
  sem_t done;
  std::string failure;
};

static void on_result(void *user, OrtValue **outputs, size_t count, OrtStatus *raw) {
  auto *pending = static_cast<Pending *>(user);
  {
    const Ort::Status status(raw);
    if (status.IsOK()) {
      CHECK(count == 1 && elements<int64_t>(outputs[0])[2] == 2);
      run_iris(*pending->session);
    } else {
      pending->failure = status.GetErrorMessage();
    }
  }
  sem_post(&pending->done);
}

static void run_async(Ort::Session &session, const char *output_name) {
  Pending pending{&session, {}, {}};
  sem_init(&pending.done, 0, 0);
  const Ort::RunOptions options;
  const Ort::Value flowers = wrap(iris_input().tensor);
  Ort::Value output(nullptr);
  session.RunAsync(options, &IRIS_INPUT, &flowers, 1, &output_name, &output, 1, on_result, &pending);
  sem_wait(&pending.done);
  puts(pending.failure.c_str());
}

THREADED_CLIENT(runs_asynchronously) {
  Ort::Env env;
  Ort::Session session(env, iris_path(), with_threads(2));
  run_async(session, IRIS_LABEL);
  run_async(session, "no such output");
}

// What the manual says that host code on a worker costs.
SCENARIO(host_code_on_a_worker_leaves_one_arena) {
  const snapshot before = take_snapshot();
  for (int cycle = 0; cycle < 3; cycle++) {
    open_library();
    {
      Ort::Env env;
      Ort::Session session(env, iris_path(), with_threads(2));
      run_async(session, IRIS_LABEL);
    }
    close_library();
    CHECK_INT(take_snapshot().virtual_bytes - before.virtual_bytes, ==, 64 * MIB);
  }
}

CLIENT(global_pools) {
  Ort::ThreadingOptions pools;
  pools.SetGlobalIntraOpNumThreads(3).SetGlobalInterOpNumThreads(1);
  const long before = take_snapshot().threads;
  Ort::Env env(pools);
  Ort::SessionOptions options;
  options.DisablePerSessionThreads();
  Ort::Session first(env, model_path("minilm"), options), second(env, iris_path(), options);
  run_minilm(first);
  run_iris(second);
  CHECK_INT(take_snapshot().threads - before, ==, 2);
}

static std::atomic<int> started;

static OrtCustomThreadHandle start_worker(void *, OrtThreadWorkerFn work, void *argument) {
  static std::pair<OrtThreadWorkerFn, void *> jobs[THREADS];
  const int index = started++;
  jobs[index] = {work, argument};
  const auto body = [](void *job) -> void * {
    const auto [work, argument] = *static_cast<std::pair<OrtThreadWorkerFn, void *> *>(job);
    return work(argument), nullptr;
  };
  spawn(&threads[index], body, &jobs[index]);
  return reinterpret_cast<OrtCustomThreadHandle>(&threads[index]);
}

static void join_worker(OrtCustomThreadHandle handle) {
  join(reinterpret_cast<host_thread *>(const_cast<OrtCustomHandleType *>(handle)));
  started--;
}

THREADED_CLIENT(the_hosts_own_workers) {
  Ort::Env env;
  Ort::SessionOptions options = with_threads(3);
  options.SetCustomCreateThreadFn(start_worker).SetCustomJoinThreadFn(join_worker);
  for (bool leaks : {false, is_drop_in()}) {
    Ort::Session session(env, model_path("minilm"), options);
    CHECK_INT(started, ==, 2);
    run_minilm(session, 128);
    if (leaks) session.release();
  }
  options.SetIntraOpNumThreads(2).SetCustomCreateThreadFn(
      [](void *, OrtThreadWorkerFn, void *) -> OrtCustomThreadHandle {
        throw std::runtime_error("no thread");
      });
  failure_of([&] { Ort::Session(env, iris_path(), options); });
  CHECK_INT(std::uncaught_exceptions(), ==, 0);
}

CLIENT(lora) {
  Ort::Env env;
  Ort::Session session(env, special("lora.onnx").c_str(), with_threads(1));
  const auto adapter = Ort::LoraAdapter::CreateLoraAdapter(special("lora.onnx_adapter"), nullptr);
  Ort::RunOptions adapted;
  adapted.AddActiveLoraAdapter(adapter);
  CHECK(run_xy(session, {1}) == 1 && run_xy(session, {1}, adapted) == 11);
}

static void log_to(void *lines, OrtLoggingLevel, const char *, const char *id, const char *,
                   const char *text) {
  // A logger may call back in.
  const Ort::Status status(text, ORT_FAIL);
  if (strstr(text, "Initializing session")) *static_cast<std::string *>(lines) += id + std::string("\n");
}

CLIENT(loggers) {
  std::string of_env, of_session;
  Ort::Env env(ORT_LOGGING_LEVEL_INFO, "env", log_to, &of_env);
  Ort::SessionOptions options = with_threads(1);
  options.SetLogId("first").SetLogSeverityLevel(ORT_LOGGING_LEVEL_INFO);
  Ort::Session(env, special("wide.onnx").c_str(), options);
  Ort::ThrowOnError(Ort::GetApi().SetUserLoggingFunction(options.SetLogId("second"), log_to, &of_session));
  Ort::Session(env, special("wide.onnx").c_str(), options);
  CHECK(of_env == "first\n" && of_session == "second\n");
}

// The driver looks for the runtime's line on stderr.
CLIENT(default_logger) {
  Ort::Env env(ORT_LOGGING_LEVEL_INFO, "the id");
  Ort::Session(env, iris_path(), with_threads(1));
}

CLIENT(errors) {
  Ort::Env env(ORT_LOGGING_LEVEL_FATAL);
  const Ort::SessionOptions options = with_threads(1);
  for (const std::string &path : {small("missing.onnx"), small("jail"), special("w.bin"),
                                  std::string("/dev/null"), special("wide_unknown.onnx")}) {
    puts(failure_of([&] { Ort::Session(env, path.c_str(), options); }).c_str());
  }
  const Bytes bytes(special("wide.onnx"));
  puts(failure_of([&] { Ort::Session(env, bytes.data(), bytes.size() - 100, options); }).c_str());
  Ort::Session session(env, bytes.data(), bytes.size(), options);
  puts(failure_of([&] { run_xy(session, {1, 2, 3}); }).c_str());
  puts(failure_of([&] { run_xy(session, {1}, Ort::RunOptions().SetTerminate()); }).c_str());
  CHECK(run_xy(session, {7}) == 7);
  CHECK(!base->GetApi(1000));
}

CLIENT(options_that_change_the_model) {
  Ort::Env env;
  const std::string wide = special("wide.onnx");
  const Bytes twos(special("w.bin"));
  const int64_t count = twos.size() / sizeof(float);
  std::fill_n(reinterpret_cast<float *>(twos.data()), count, 2);
  const ebb_tensor tensor{EBB_FLOAT32, 1, &count, twos.data(), twos.size()};
  const Ort::Value weight = wrap(tensor);
  Ort::PrepackedWeightsContainer container;
  Ort::Session shared(env, wide.c_str(), with_threads(1).AddInitializer("w", weight).Clone(), container);
  CHECK(run_xy(shared, {3}) == 6);

  std::vector<Ort::Value> weights;
  weights.push_back(wrap(tensor));
  Ort::Session replaced(env, special("wide_external.onnx").c_str(),
                        with_threads(1).AddExternalInitializers({"w"}, weights).Clone());
  CHECK(run_xy(replaced, {3}) == 6);

  Ort::Session(env, wide.c_str(), with_threads(1).SetOptimizedModelFilePath("saved.onnx").Clone());
  Ort::Session saved(env, "saved.onnx", Ort::SessionOptions(nullptr));
  CHECK(run_xy(saved, {3}) == 3);

  Ort::SessionOptions fixed = with_threads(1);
  Ort::ThrowOnError(Ort::GetApi().AddFreeDimensionOverrideByName(fixed, "n", 1));
  CHECK(
      Ort::Session(env, wide.c_str(), fixed).GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape()[0] ==
      1);
  CHECK(Ort::Session(env, wide.c_str(), with_threads(1))
            .GetInputTypeInfo(0)
            .GetTensorTypeAndShapeInfo()
            .GetShape()[0] == -1);
  CHECK_INT(Ort::Session(env, special("wide_ir3.onnx").c_str(), with_threads(1)).GetInputCount(), ==, 1);
  Ort::Session(env, small("arithmetic.ort").c_str(), with_threads(1));
}

// The runtime maps external data, but copies the weights that are in the model's own file.
CLIENT(the_models_file_may_be_rewritten) {
  CHECK(system(("cp " + special("mixed.*") + " .").c_str()) == 0);
  Ort::Env env;
  Ort::Session session(env, "mixed.onnx", with_threads(1));
  CHECK(truncate("mixed.onnx", 0) == 0 && run_xy(session, {3}) == 4);
}

// The runtime computes in the caller's mode, and leaves it.
CLIENT(denormals) {
  Ort::Env env;
  Ort::Session plain(env, special("wide.onnx").c_str(), with_threads(1));
  CHECK(run_xy(plain, {1e-40f}) != 0);
  __builtin_ia32_ldmxcsr(0x9fc0);
  const float flushed = run_xy(plain, {1e-40f});
  CHECK_INT(__builtin_ia32_stmxcsr() & ~0x3f, ==, 0x9fc0);
  __builtin_ia32_ldmxcsr(0x1f80);
  CHECK(flushed == 0);
  if (!is_drop_in()) return;
  Ort::Session flushing(env, special("wide.onnx").c_str(),
                        with_threads(1).AddConfigEntry("session.set_denormal_as_zero", "1").Clone());
  CHECK(run_xy(flushing, {1e-40f}) == 0 && run_xy(plain, {1e-40f}) != 0);
}

CLIENT(model_editor) {
  Ort::Env env;
  const Ort::TensorTypeAndShapeInfo vector(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, {1});
  const auto type = Ort::TypeInfo::CreateTensorInfo(vector.GetConst());
  std::vector<Ort::ValueInfo> inputs, outputs;
  inputs.emplace_back("x", type.GetConst());
  outputs.emplace_back("y", type.GetConst());
  Ort::Graph graph;
  graph.SetInputs(inputs);
  graph.SetOutputs(outputs);
  Ort::Node negate("Neg", "", "negate", {"x"}, {"y"});
  graph.AddNode(negate);
  Ort::Model model({{"", 18}});
  model.AddGraph(graph);
  Ort::Session built(env, model, with_threads(2));
  CHECK(run_xy(built, {4}) == -4);
  auto edited = Ort::Session::CreateModelEditorSession(env, special("wide.onnx").c_str(), with_threads(2));
  Ort::ThrowOnError(Ort::GetModelEditorApi().FinalizeModelEditorSession(edited, with_threads(2), nullptr));
  CHECK(run_xy(edited, {4}) == 4);
  if (is_drop_in()) built.release(), edited.release();

  Ort::ModelCompilationOptions compilation(env, with_threads(1));
  compilation.SetInputModelPath(special("wide.onnx").c_str()).SetOutputModelPath("compiled.onnx");
  CHECK(Ort::CompileModel(env, compilation).IsOK());
  CHECK(access("compiled.onnx", R_OK) == 0);
}

// The driver gives it a runtime that has CUDA, with a provider's library beside it that must not be opened.
CLIENT(providers_fail_and_the_cpu_is_used) {
  Ort::Env env(ORT_LOGGING_LEVEL_FATAL);
  Ort::SessionOptions options = with_threads(1);
  failure_of([&] { options.AppendExecutionProvider_CUDA(OrtCUDAProviderOptions()); });
  failure_of([&] { options.AppendExecutionProvider_TensorRT(OrtTensorRTProviderOptions()); });
  failure_of([&] { options.AppendExecutionProvider_OpenVINO_V2(); });
  failure_of([&] { options.AppendExecutionProvider("QNN"); });
  CHECK_FAILS("provider", env.RegisterExecutionProviderLibrary("any", arguments[0]));
  for (const char *name : {"CUDA", "Tensorrt", "Dnnl", "ROCM", "MIGraphX"}) {
    void *append = dlsym(library, (std::string("OrtSessionOptionsAppendExecutionProvider_") + name).c_str());
    CHECK(
        !Ort::Status(reinterpret_cast<OrtStatus *(*)(OrtSessionOptions *, int)>(append)(options, 0)).IsOK());
  }
  Ort::Session session(env, iris_path(), options);
  run_iris(session);
}
