// An operator library that cannot be unloaded: g++ makes the statics of ONNX Runtime's C++ header unique
// symbols. Its static domains call into the runtime when the process exits.

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <cstdlib>
#include <list>

inline std::list<Ort::CustomOpDomain> domains;

extern "C" OrtStatus *RegisterCustomOps(OrtSessionOptions *options, const OrtApiBase *base) {
  Ort::InitApi(base->GetApi(20));
  Ort::CustomOpDomain &domain = domains.emplace_back("test.ebb.pinned");
  if (getenv("EBB_OPERATORS_FAIL")) return Ort::GetApi().CreateStatus(ORT_FAIL, "no licence");
  return Ort::GetApi().AddCustomOpDomain(options, domain);
}
