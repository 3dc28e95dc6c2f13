// A library that is not ONNX Runtime. With -DIMPORT=name it imports that function.

#ifdef IMPORT
void IMPORT(void);

void use_import(void) { IMPORT(); }
#endif

int answer(void) { return 42; }
