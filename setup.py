"""Packaging. The exact versions that the tests run on are in requirements/."""

import re
from pathlib import Path

import setuptools

ROOT = Path(__file__).parent
README = ROOT / "README.md"

CORE = [
    "absl-py",
    "bsuite",
    "chardet>=7.8",
    "dm-acme==0.2.2",  # Later releases pin Launchpad or fail to import beside an installable JAX.
    "dm-env",
    "dm-sonnet>=2.0.2",
    "dm-tree",
    "filelock",
    "google-crc32c",
    "gymnasium>=1.1",
    "h5py",
    "jinja2",
    "lz4",
    "matplotlib",
    "numpy>=1.26",
    "openpyxl>=3.1",
    "pandas>=2.2",
    "pillow",
    "protobuf>=4.25",
    "pyarrow>=21",
    "python-calamine",
    "pyyaml",
    "scikit-learn>=1.7",
    "scipy>=1.12",
    "setuptools",  # Provides the distutils that TensorFlow Probability imports.
    "tensorboard",
    "tensorflow>=2.15",
    "tensorflow-probability[tf]>=0.23",
    "threadpoolctl",
    "tqdm",
]

# Reverb's last release is built against TensorFlow 2.15, for x86-64 Linux and Python up to 3.11.
REVERB = [
    "dm-reverb==0.14.0",
    "gym",
    "jax<0.4.35",
    "jaxlib<0.4.35",
    "numpy<2",
    "pyarrow<26",
    "tensorboard>=2.15,<2.16",
    "tensorflow>=2.15,<2.16",
    "tensorflow-probability>=0.23,<0.24",
    "tf-keras>=2.15,<2.16",  # An install without this extra has a newer one, which pip would leave behind.
    "trfl",
]

setuptools.setup(
    name="acme-ext",
    version=re.findall(r'__version__ = "(.+)"', (ROOT / "acme_ext/_utils/version.py").read_text(encoding="utf-8"))[0],
    description="Offline reinforcement learning and policy evaluation on TensorFlow and Acme.",
    long_description=README.read_text(encoding="utf-8") if README.exists() else "",
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    packages=setuptools.find_packages(include=["acme_ext", "acme_ext.*"]),
    package_data={"acme_ext": ["py.typed", "**/*.html", "**/*.jinja"]},
    python_requires=">=3.11",
    install_requires=CORE,
    extras_require={
        "acme": ["gym", "trfl"],  # For acme.wrappers and acme.tf.networks, which we do not use ourselves.
        "atari": ["ale-py>=0.10"],
        "delta": ["deltalake>=1"],
        "dm_control": ['dm-control; python_version < "3.13"'],  # It needs labmaze, which has no later wheel.
        "onnx": ["onnx", "onnxruntime"],
        "ray": ["ray~=2.61.0"],  # Only what is tested: we reach into it, to keep it on loopback.
        "reverb": REVERB,
    },
    entry_points={"console_scripts": ["acme-ext = acme_ext.cli.main:main"]},
)
