// The interpreter, as a program that has it in a shared library.
#include <Python.h>

int main(int count, char** arguments) {
  return Py_BytesMain(count, arguments);
}
