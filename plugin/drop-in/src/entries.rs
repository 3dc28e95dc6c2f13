//! Which entry of which table has which handler. Every other only enters the capsule.
//!
//! A number after a handler is a place among the entry's arguments, counted from 0. The handler says of what.

use crate::proxies::field;
use crate::tables::{self, Kind};
use crate::thunks::{Call, Handler, Word, thunk_for};
use crate::{allocators, environment, operator_libraries, operators, options, runs, sessions, threads};
use ort_sys::{OrtApi, OrtApiBase, OrtCompileApi, OrtModelEditorApi, OrtModelPackageApi};

/// Defines a function from an entry's index in `$table` to its handler.
macro_rules! handlers {
    (fn $function:ident for $table:ty { $($($entry:ident)|+ => $handler:expr,)* }) => {
        fn $function(index: usize) -> Option<Handler> {
            $(if [$(field!($table, $entry)),+].contains(&index) {
                return Some($handler);
            })*
            (index >= size_of::<$table>() / size_of::<Word>()).then_some(unknown)
        }
    };
}

handlers!(fn of_base for OrtApiBase {
    GetApi => main_table,
});

handlers!(fn of_main for OrtApi {
    CreateEnvWithOptions => environment::create::<1>,
    CreateEnv => environment::create::<2>,
    CreateEnvWithGlobalThreadPools => environment::create::<3>,
    CreateEnvWithCustomLogger => environment::create_with_logger::<4>,
    CreateEnvWithCustomLoggerAndGlobalThreadPools => environment::create_with_logger::<5>,
    SetUserLoggingFunction => environment::set_logger,
    ReleaseEnv => environment::release,
    RegisterExecutionProviderLibrary => environment::refuse_provider_library,

    CreateSessionOptions => options::create,
    CloneSessionOptions => options::clone,
    ReleaseSessionOptions => release_options,
    SetSessionGraphOptimizationLevel => options::set_optimization,
    AddFreeDimensionOverrideByName => options::add_dimension,
    AddSessionConfigEntry => options::add_setting,
    AddCustomOpDomain => options::add_domain,
    // The other providers are in libraries of their own, and fail.
    SessionOptionsAppendExecutionProvider => options::add_provider,
    SessionOptionsAppendExecutionProvider_V2
        | SessionOptionsSetEpSelectionPolicy
        | SessionOptionsSetEpSelectionPolicyDelegate => options::choose_devices,
    SetOptimizedModelFilePath
        | AddFreeDimensionOverride
        | EnableOrtCustomOps
        | AddInitializer
        | AddExternalInitializers
        | AddExternalInitializersFromMemory
        | SessionOptionsSetWeightlessSourceModelBuffer
        | SessionOptionsSetEpContextDataReadFunc => options::make_opaque,

    CreateSession => sessions::create_from_file::<3>,
    CreateSessionWithPrepackedWeightsContainer => sessions::create_from_file::<4>,
    CreateSessionFromArray => sessions::create_from_bytes::<4>,
    CreateSessionFromArrayWithPrepackedWeightsContainer => sessions::create_from_bytes::<5>,
    ReleaseSession => release_session,
    Run | RunWithBinding => runs::run,
    AddRunConfigEntry => runs::add_setting,
    ReleaseRunOptions => runs::release_options,

    GetAllocatorWithDefaultOptions => allocators::get::<0>,
    CreateAllocator | GetSharedAllocator | KernelContext_GetAllocator | KernelInfoGetAllocator => allocators::get::<2>,
    CreateSharedAllocator => allocators::get::<5>,
    ReleaseAllocator => allocators::release,
    CreateAndRegisterAllocator | CreateAndRegisterAllocatorV2 => runs::register_arena,
    AllocatorAlloc
        | AllocatorGetStats
        | CreateTensorAsOrtValue
        | CreateSparseTensorAsOrtValue
        | CreateTensorWithDataAndDeleterAsOrtValue => allocators::pass::<0>,
    RegisterAllocator
        | CreateLoraAdapter
        | GetBoundOutputNames
        | GetBoundOutputValues
        | SessionEndProfiling
        | ModelMetadataGetProducerName
        | ModelMetadataGetGraphName
        | ModelMetadataGetDomain
        | ModelMetadataGetDescription
        | ModelMetadataGetGraphDescription
        | ModelMetadataGetCustomMetadataMapKeys
        | ModelMetadataLookupCustomMetadataMap => allocators::pass::<1>,
    GetValue
        | CreateLoraAdapterFromArray
        | SessionGetInputName
        | SessionGetOutputName
        | SessionGetOverridableInitializerName
        | GetCompatibilityInfoFromModel
        | KernelInfoGetAttribute_tensor
        | KernelInfoGetAttributeArray_string => allocators::pass::<2>,
    GetCompatibilityInfoFromModelBytes => allocators::pass::<3>,

    CustomOpDomain_Add => operators::add_to_domain,
    KernelContext_ParallelFor => operators::parallel_for,
    RegisterCustomOpsLibrary => operator_libraries::register_and_give_handle,
    RegisterCustomOpsLibrary_V2 => operator_libraries::register,
    RegisterCustomOpsUsingFunction => operator_libraries::register_by_function,
    SessionOptionsSetCustomCreateThreadFn | SetGlobalCustomCreateThreadFn => threads::set_creator,

    GetModelEditorApi => editor_table,
    GetModelPackageApi => package_table,
    GetCompileApi => compile_table,
    GetTrainingApi | GetEpApi | GetInteropApi => other_table,
    GetExperimentalFunction => unknown,
});

handlers!(fn of_editor for OrtModelEditorApi {
    CreateSessionFromModel | CreateModelEditorSession => sessions::create_in_editor::<3>,
    CreateModelEditorSessionFromArray => sessions::create_in_editor::<4>,
    // This does the loading. Like a run, it is charged to its session and held to the limit.
    FinalizeModelEditorSession => runs::run,
});

handlers!(fn of_compile for OrtCompileApi {
    CreateModelCompilationOptionsFromSessionOptions => options::copy_for_compiling,
    ModelCompilationOptions_SetOutputModelBuffer => allocators::pass::<1>,
    ReleaseModelCompilationOptions => release_options,
});

handlers!(fn of_package for OrtModelPackageApi {
    CreateSession => sessions::create_from_package,
});

pub const BASE: Kind = Kind { most: size_of::<OrtApiBase>() / size_of::<Word>(), handler: of_base };

/// Defines handlers for the entries that return null or a table.
macro_rules! getters {
    ($($name:ident => $handler:expr,)*) => {$(
        unsafe fn $name(call: &Call) -> Word {
            let kind = Kind { most: usize::MAX, handler: $handler };
            // SAFETY: the call is forwarded once. No entry of the API throws or returns a floating-point number.
            unsafe { tables::copy_of(call.instance.engine.library(), call.forward(), &kind) }
        }
    )*};
}

getters! {
    main_table => of_main,
    editor_table => of_editor,
    compile_table => of_compile,
    package_table => of_package,
    other_table => |_| None,
}

/// For an entry that nothing is known of. It may change options, and it may return a function or a table.
unsafe fn unknown(call: &Call) -> Word {
    options::note(call.word(0), |notes| notes.is_opaque = true);
    let runtime = call.instance.engine.library();
    // SAFETY: the call is forwarded once, and a function of the API is like every other. If the entry returns nothing,
    // then whatever is made of that is ignored too.
    unsafe {
        let answer = call.forward();
        if runtime.has_code_at(answer) {
            thunk_for(answer, Some(unknown)).unwrap_or(0)
        } else if runtime.word_at(answer).is_some_and(|first| runtime.has_code_at(first)) {
            tables::copy_of(runtime, answer, &Kind { most: usize::MAX, handler: |_| Some(unknown) })
        } else {
            answer
        }
    }
}

unsafe fn release_options(call: &Call) -> Word {
    // SAFETY: it is the same entry.
    unsafe { options::release(call) };
    operator_libraries::after_release(call);
    0
}

unsafe fn release_session(call: &Call) -> Word {
    // SAFETY: it is the same entry.
    unsafe { sessions::release(call) };
    operator_libraries::after_release(call);
    0
}
