//! The replacements that any C library's users ask for.

pub mod blocks;
mod c11;
mod dates;
pub mod endings;
mod entropy;
pub mod files;
pub mod hidden_state;
pub mod locale;
pub mod malloc;
mod mman;
pub mod objects;
pub mod output;
pub mod process;
pub mod streams;
pub mod thread_locals;
pub mod threads;

use super::table::replacements;
use ebb_guest::dirent;

replacements! {
    "malloc" => malloc::malloc,
    "calloc" => malloc::calloc,
    "realloc" => malloc::realloc,
    "reallocarray" => blocks::reallocarray,
    "free" | "free_sized" | "free_aligned_sized" => malloc::free,
    "posix_memalign" => malloc::posix_memalign,
    "aligned_alloc" | "memalign" => malloc::aligned_alloc,
    "valloc" | "pvalloc" => blocks::valloc,
    "malloc_usable_size" => malloc::malloc_usable_size,
    "strdup" => malloc::strdup,
    "strndup" => blocks::strndup,
    "wcsdup" => blocks::wcsdup,
    "__sched_cpualloc" => blocks::allocate_cpu_set,
    "__sched_cpufree" => malloc::free,
    "mmap" | "mmap64" => mman::mmap,
    "munmap" => mman::munmap,
    "mremap" => mman::mremap,

    "pthread_create" => threads::pthread_create,
    "pthread_join" => threads::pthread_join,
    "pthread_detach" | "thrd_detach" => threads::pthread_detach,
    "sigaltstack" => threads::sigaltstack,
    "thrd_create" => c11::thrd_create,
    "thrd_join" => c11::thrd_join,
    "tss_create" => c11::tss_create,
    "tss_set" => c11::tss_set,
    "__tls_get_addr" => thread_locals::tls_get_addr,
    "__cxa_thread_atexit_impl" => thread_locals::cxa_thread_atexit,
    "pthread_key_create" => thread_locals::pthread_key_create,
    "pthread_key_delete" | "tss_delete" => thread_locals::pthread_key_delete,
    "pthread_getspecific" | "tss_get" => thread_locals::pthread_getspecific,
    "pthread_setspecific" => thread_locals::pthread_setspecific,

    "__cxa_atexit" => process::cxa_atexit,
    "__cxa_finalize" => process::cxa_finalize,
    "pthread_atfork" => process::ignore,
    "getenv" => process::getenv,
    "dl_iterate_phdr" => objects::dl_iterate_phdr,
    "dladdr" => objects::dladdr,
    "dlopen" => objects::dlopen,
    "dlclose" => objects::dlclose,

    "open" | "open64" => files::open,
    "openat" | "openat64" => files::openat,
    "close" => files::close,
    "read" => files::read,
    "pread" | "pread64" => files::pread,
    "lseek" | "lseek64" => files::lseek,
    "access" => files::access,
    "stat" | "stat64" => files::stat,
    "lstat" | "lstat64" => files::lstat,
    "fstat" | "fstat64" => files::fstat,
    "realpath" => files::realpath,
    "readlink" => files::readlink,
    "getcwd" => files::getcwd,

    "fopen" | "fopen64" => streams::fopen,
    "fdopen" => streams::fdopen,
    "fclose" => streams::fclose,
    "setvbuf" => streams::setvbuf,
    "setbuf" | "setbuffer" => streams::setbuf,
    "setlinebuf" => streams::setlinebuf,
    "putwc" | "putwc_unlocked" | "fputwc" | "fputwc_unlocked" => streams::putwc,
    "getline" => streams::getline,
    "getdelim" => streams::getdelim,
    "opendir" => streams::opendir,
    "fdopendir" => streams::fdopendir,
    "rewinddir" => streams::rewinddir,
    "closedir" => streams::closedir,
    "readdir" | "readdir64" => dirent::readdir,
    "dirfd" => dirent::dirfd,

    "write" => output::write,
    "writev" => output::writev,
    "puts" => output::puts,
    "putchar" | "putchar_unlocked" => output::putchar,
    "perror" => output::perror,
    "openlog" | "closelog" => process::ignore,

    "abort" => endings::abort,
    "exit" => endings::exit,
    "_exit" | "_Exit" | "quick_exit" => endings::exit_at_once,
    "raise" => endings::raise,
    "__assert_fail" => endings::assert_fail,

    "setlocale" => locale::setlocale,
    "localeconv" => locale::localeconv,

    "getrandom" => ebb_sys::process::getrandom,
    "getentropy" => entropy::getentropy,
    "arc4random" => entropy::arc4random,
    "arc4random_buf" => entropy::arc4random_buf,
    "arc4random_uniform" => entropy::arc4random_uniform,

    "gmtime_r" => dates::gmtime_r,
    "localtime_r" => dates::localtime_r,
    "mktime" => dates::mktime,

    "strtok" => hidden_state::strtok,
    "gmtime" => hidden_state::gmtime,
    "localtime" => hidden_state::localtime,
    "asctime" => hidden_state::asctime,
    "ctime" => hidden_state::ctime,
}
