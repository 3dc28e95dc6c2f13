// mimalloc, configured as a guest. None of these settings has a Cargo feature.

#define MI_DEBUG 0
#define NDEBUG 1
#define MI_NO_CXX_NEW_HANDLER 1
#define MI_STATS 0
#define MI_PROFILE 0

// Read no environment, hook no fork, and leave the huge-page setting alone (0 would switch it off for the
// host).
#define MI_NO_GETENV 1
#define MI_NO_PTHREAD_ATFORK 1
#define MI_NO_THP 1
#define MI_DEFAULT_ALLOW_THP 1

// No constructor or destructor: mod.rs starts it where failure can be reported, and unmaps it.
#define MI_PRIM_HAS_PROCESS_ATTACH 1

// Reserve little. Without the page map in `free`, each arena would need an alignment of 256 MiB.
#define MI_DEFAULT_ARENA_RESERVE (32L * 1024L)
#define MI_FREE_USE_PAGEMAP 1

// A "thread" is a context, so its heaps can be lent from one host thread to the next.
static void **ebb_context(void) __attribute__((const, noinline));
#define MI_PRIM_THREAD_POINTER() ebb_context()
#define MI_TLS_MODEL_FIXED 1
#define MI_TLS_MODEL_FIXED_DEFAULT 0
#define MI_TLS_MODEL_FIXED_CACHED 1

// These are defined below, so that every mapping is recorded and every key belongs to the context.
#define mmap ebb_mmap
#define munmap ebb_munmap
#define pthread_key_create ebb_key_create
#define pthread_key_delete ebb_key_delete
#define pthread_getspecific ebb_get_specific
#define pthread_setspecific ebb_set_specific

// Where mimalloc would take its seed from this, libc would keep a mapping.
#define arc4random_buf ebb_seed

#include "static.c"

#include <sys/syscall.h>

#undef mmap
void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);

// `Hooks` in mod.rs.
typedef struct ebb_hooks {
  void **(*context)(void);
  void *(*map)(void *hint, size_t size, bool is_accessible);
  void (*unmap)(void *address, size_t size);
  int (*key_create)(pthread_key_t *key, void (*destructor)(void *));
  void *(*get_specific)(pthread_key_t key);
  int (*set_specific)(pthread_key_t key, const void *value);
} ebb_hooks;
_Static_assert(sizeof(ebb_hooks) == 48, "mod.rs asserts the same size");

static ebb_hooks hooks;

static void **ebb_context(void) { return hooks.context(); }
int ebb_key_create(pthread_key_t *key, void (*destructor)(void *)) {
  return hooks.key_create(key, destructor);
}
int ebb_key_delete(pthread_key_t key) { return 0; }
void *ebb_get_specific(pthread_key_t key) { return hooks.get_specific(key); }
int ebb_set_specific(pthread_key_t key, const void *value) { return hooks.set_specific(key, value); }

// The seed protects nothing, so it may stay as it is on a kernel that lacks the call.
void ebb_seed(void *out, size_t size) { syscall(SYS_getrandom, out, size, /* GRND_NONBLOCK */ 1); }

void *ebb_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
  // This replaces part of a mapping that is recorded already.
  if (flags & MAP_FIXED) return mmap(address, size, protection, flags, fd, offset);
  void *start = hooks.map(address, size, protection != PROT_NONE);
  if (start != NULL) return start;
  errno = ENOMEM;
  return MAP_FAILED;
}

int ebb_munmap(void *address, size_t size) {
  hooks.unmap(address, size);
  return 0;
}

void ebb_allocator_start(const ebb_hooks *given) {
  hooks = *given;
  // Both would change mappings without the hooks.
  mi_option_set(mi_option_remap_threshold, 0);
  mi_option_set(mi_option_os_extend, 0);
  mi_option_set(mi_option_use_numa_nodes, 1);
  _mi_auto_process_init();
}

// Writes the first `room` of the contexts that have allocated from `heap`, and says how many there are.
size_t ebb_contexts_of(mi_heap_t *heap, mi_thread_id_t *contexts, size_t room) {
  size_t count = 0;
  mi_lock(&heap->theaps_lock) {
    for (const mi_theap_t *theap = heap->theaps; theap != NULL; theap = theap->hnext) {
      if (theap->is_detached) continue;  // That is mimalloc's own, and has no context.
      if (count < room) contexts[count] = theap->tld->thread_id;
      count++;
    }
  }
  return count;
}

// The rest is `malloc` and `free` in the common case: a small block of one heap, on a page of the context's
// own. mimalloc's public functions would look up both several times over.

// `MallocFastPath` in heap/fast_path.rs, which explains the fields and asserts the same offsets.
typedef struct ebb_fast_path {
  mi_thread_id_t context;
  mi_heap_t *heap;
  mi_theap_t *theap;
  ptrdiff_t uncounted;
  bool skip_frees;
} ebb_fast_path;
_Static_assert(offsetof(ebb_fast_path, context) == 0, "layout");
_Static_assert(offsetof(ebb_fast_path, heap) == 8, "layout");
_Static_assert(offsetof(ebb_fast_path, theap) == 16, "layout");
_Static_assert(offsetof(ebb_fast_path, uncounted) == 24, "layout");
_Static_assert(offsetof(ebb_fast_path, skip_frees) == 32, "layout");

#if MI_SECURE || MI_PADDING || MI_GUARDED || MI_QSBR
#error "The fast path skips what these do to a block"
#endif

#define BATCH (32 << 10)  // As in fast_path.rs.

void *ebb_fast_malloc(size_t size, size_t caller, ebb_fast_path *path, void *(*slow_malloc)(size_t, size_t)) {
  if (size > MI_SMALL_SIZE_MAX || path->theap == NULL) return slow_malloc(size, caller);
  // A size of at least 16 gives the alignment that `malloc` promises.
  mi_page_t *page = mi_theap_get_free_small_page(path->theap, size < 16 ? 16 : size, false);
  if (page->free == NULL || path->uncounted > BATCH) return slow_malloc(size, caller);
  path->uncounted += mi_page_block_size(page);
  mi_block_t *block = page->free;
  page->free = mi_block_next(page, block);
  // The low part counts the blocks in use. The rest is for statistics, which are off.
  page->xused.used_alloc++;
  return block;
}

// mimalloc would reuse the block only after the rest of its page, by when it has left the processor's cache.
static inline void free_for_reuse(mi_page_t *page, mi_block_t *block) {
  // The last block of a page makes mimalloc free the page, or keep it for a while, after which
  // `retire_expire` is set.
  const bool may_free_page = mi_page_used(page) == 1 && page->retire_expire == 0;
  if (may_free_page) return mi_free_block_local(page, block, false, false, false);
  mi_block_set_next(page, block, page->free);
  page->free = block;
  page->free_is_zero = false;
  page->xused.used_alloc--;
}

void ebb_fast_free(void *address, ebb_fast_path *path, void (*slow_free)(void *)) {
  mi_page_t *page = mi_checked_ptr_page(address);
  if (page != NULL && mi_page_heap(page) == path->heap && mi_page_xthread_id(page) == path->context &&
      path->uncounted >= -BATCH) {
    path->uncounted -= mi_page_block_size(page);
    free_for_reuse(page, mi_block_from_ptr(page, address));
  } else if (page == NULL || !path->skip_frees) {
    slow_free(address);
  }
}
