// A driver that uses much of its C library, greets, and then does what its first event's time says.
#include <assert.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static void *work(void *unused) {
  enum { count = 100000 };
  int *numbers = calloc(count, sizeof *numbers);
  numbers = realloc(numbers, 2 * count * sizeof *numbers);
  qsort(numbers, count, sizeof *numbers, compare);
  free(numbers);
  return unused;
}

static void *fail(void *unused) {
  assert(unused);
  return unused;
}

static void in_a_thread(void *(*function)(void *)) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, function, NULL) || pthread_join(thread, NULL)) exit(9);
}

static void say(const void *bytes, size_t size) {
  fwrite(bytes, size, 1, stdout);
  fflush(stdout);
}

int main(void) {
  in_a_thread(work);
  time_t now = time(NULL);
  fprintf(stderr, "started %s on %ld cores\n", ctime(&now), sysconf(_SC_NPROCESSORS_ONLN));
  uint64_t version = VERSION, tick[2], end = 8 | 0x80ull << 32;
  say("doorbell", 8);
  say(&version, 8);
  while (fread(tick, sizeof tick, 1, stdin) == 1) {
    long result = 20; // getpid, to a 32-bit program
    switch (tick[1]) {
    case 1:
      in_a_thread(fail);
      break;
    case 2:
      if (mmap(NULL, 4096, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) fputs("shared\n", stderr);
      if (mmap(NULL, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_GROWSDOWN, -1, 0) != MAP_FAILED) fputs("growing\n", stderr);
      break;
#ifdef __x86_64__
    case 3:
      __asm__ volatile("int $0x80" : "+a"(result) : : "r8", "r9", "r10", "r11");
      if (result == getpid()) fputs("32-bit\n", stderr);
      break;
#endif
    }
    say(&end, 8);
  }
}
