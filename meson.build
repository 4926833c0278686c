project(
    'ddpeval',
    'c',
    'cpp',
    version: '1.1.0',
    meson_version: '>=1.0.0',
    # Not Debian's lib/ARCHITECTURE: conda's CMake doesn't look there, and its pkg-config then mistakes the prefix.
    default_options: ['buildtype=release', 'b_ndebug=if-release', 'c_std=c11', 'cpp_std=c++20', 'warning_level=2', 'libdir=lib'],
)

cpp = meson.get_compiler('cpp')
public_include = include_directories('include')

subdir('src')
subdir('bindings')
subdir('packaging')

if get_option('examples')
    subdir('examples')
endif
if get_option('benchmarks')
    subdir('benchmarks')
endif

cmocka = dependency('cmocka', required: get_option('tests'), include_type: 'system')
if cmocka.found()
    subdir('tests')
endif
