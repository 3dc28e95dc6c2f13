// An operator library that has no operator, and prints in the ways that are particular to Android.

#include <stdio.h>
#include <stdlib.h>

// As code for an API level below 23 has the standard streams.
extern char __sF[][152];

int __android_log_print(int priority, const char *tag, const char *format, ...);
int __android_log_write(int priority, const char *tag, const char *text);
enum { DEBUG = 3, INFO, WARN, ERROR };

// Each needs a relocation.
static const char *volatile places[] = {"log", "stderr"};

void *RegisterCustomOps(void) {
  __android_log_print(INFO, "tag", "to the %s, %d", places[0], 1);
  __android_log_write(DEBUG, "tag", "a detail");
  __android_log_write(ERROR, "tag", "an error");
  fprintf(stderr, "to %s, %d\n", places[1], 2);
  fputs("to the array", (FILE *)__sF[1]);
  fprintf((FILE *)__sF[2], ", %d\n", 3);
  printf("telemetry is off: %s\n", getenv("ORT_DISABLE_TELEMETRY"));
  return NULL;
}
