//! The replacements that any C library's users ask for.

pub mod files;
pub mod malloc;
mod mman;
pub mod objects;
pub mod output;
pub mod process;
pub mod thread_locals;
mod threads;

use super::table::replacements;
use ebb_guest::dirent;

replacements! {
    "malloc" => malloc::malloc,
    "calloc" => malloc::calloc,
    "realloc" => malloc::realloc,
    "free" => malloc::free,
    "posix_memalign" => malloc::posix_memalign,
    "aligned_alloc" | "memalign" => malloc::aligned_alloc,
    "malloc_usable_size" => malloc::malloc_usable_size,
    "strdup" => malloc::strdup,
    "mmap" | "mmap64" => mman::mmap,
    "munmap" => mman::munmap,
    "mremap" => mman::mremap,

    "pthread_create" => threads::pthread_create,
    "pthread_join" => threads::pthread_join,
    "pthread_detach" => threads::pthread_detach,
    "__tls_get_addr" => thread_locals::tls_get_addr,
    "__cxa_thread_atexit_impl" => thread_locals::cxa_thread_atexit,
    "pthread_key_create" => thread_locals::pthread_key_create,
    "pthread_key_delete" => thread_locals::pthread_key_delete,
    "pthread_getspecific" => thread_locals::pthread_getspecific,
    "pthread_setspecific" => thread_locals::pthread_setspecific,

    "__cxa_atexit" => process::cxa_atexit,
    "__cxa_finalize" | "pthread_atfork" => process::ignore,
    "getenv" => process::getenv,
    "setlocale" => process::setlocale,
    "dl_iterate_phdr" => objects::dl_iterate_phdr,
    "dladdr" => objects::dladdr,
    "dlopen" => objects::dlopen,
    "dlclose" => objects::dlclose,

    "open" | "open64" => files::open,
    "openat" | "openat64" => files::openat,
    "fopen" | "fopen64" => files::fopen,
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
    "opendir" => dirent::opendir,
    "fdopendir" => dirent::fdopendir,
    "readdir" | "readdir64" => dirent::readdir,
    "dirfd" => dirent::dirfd,
    "closedir" => dirent::closedir,
    "write" => output::write,
    "printf" | "puts" => output::puts,
}
