//! What ONNX Runtime needs of its capsule.

use ebb_capsule::Profile;

/// What it needs.
pub static PROFILE: Profile = Profile {
    entry: c"OrtGetApiBase",
    // Official builds from 1.29 start an uploader and write a device id unless this is set.
    environment: &[(c"ORT_DISABLE_TELEMETRY", c"1")],
    // Each would switch that off too.
    idle_variables: &[
        "APPVEYOR",
        "BITBUCKET_BUILD_NUMBER",
        "BUILDKITE",
        "CI",
        "CIRCLECI",
        "CODEBUILD_BUILD_ID",
        "GITHUB_ACTIONS",
        "GITLAB_CI",
        "JENKINS_URL",
        "SYSTEM_TEAMFOUNDATIONCOLLECTIONURI",
        "TEAMCITY_VERSION",
        "TF_BUILD",
        "TRAVIS",
    ],
    safe_imports: include_str!("safe_imports.txt"),
    // Providers in libraries of their own share C++ objects with it, and bring drivers that never unload.
    refused_libraries: &["libonnxruntime_providers_"],
    // It builds its operator schemas. Page faults for them would be a quarter of its start-up time.
    start_up_bytes: 8 << 20,
    // A worker that has spun in vain goes to sleep through a `std::function`, and in 1.20 on a waiter of nsync's.
    idle_blocks: &[32, 400],
};
