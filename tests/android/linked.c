// A program that is linked against ONNX Runtime, and so imports its entry with a version. It prints the
// runtime's.

#include <onnxruntime_c_api.h>
#include <stdio.h>

int main(void) { puts(OrtGetApiBase()->GetVersionString()); }
