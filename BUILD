# Bazel runs these targets with the python3 on its path, which must hold the packages in requirements/.
# See docs/development.md.

licenses(["notice"])

exports_files(["LICENSE"])

py_library(
    name = "acme_ext_lib",
    srcs = glob(["acme_ext/**/*.py"]),
    data = ["acme_ext/py.typed"] + glob(["acme_ext/**/*.jinja"]),
    imports = ["."],
    visibility = ["//visibility:public"],
)

py_binary(
    name = "acme-ext",
    srcs = ["acme_ext/__main__.py"],
    main = "acme_ext/__main__.py",
    deps = [":acme_ext_lib"],
)

py_library(
    name = "experiments_lib",
    srcs = glob(["experiments/**/*.py"]),
    imports = ["experiments"],
    deps = [":acme_ext_lib"],
)

# One binary a script: //:run_dfiv for experiments/run_dfiv.py.
[
    py_binary(
        name = script[len("experiments/"):-len(".py")],
        srcs = [script],
        main = script,
        deps = [":experiments_lib"],
    )
    for script in glob(
        ["experiments/*.py"],
        exclude = ["experiments/_*.py"],
    )
]

py_library(
    name = "test_support",
    testonly = True,
    srcs = glob([
        "benchmarks/**/*.py",
        "tests/**/*.py",
    ]),
    data = ["CHANGELOG.md", "README.md", "mkdocs.yml", "pyproject.toml"] + glob(["docs/**", "tests/golden/**", "tests/data/written/**"]),
    deps = [":experiments_lib"],
)

# One test a file: //:tests_cli_test_main for tests/cli/test_main.py.
[
    py_test(
        name = file[:-len(".py")].replace("/", "_"),
        srcs = ["tests/__main__.py"],
        args = [file],
        main = "tests/__main__.py",
        deps = [":test_support"],
    )
    for file in glob(["tests/**/test_*.py"])
]

test_suite(name = "all_tests")
