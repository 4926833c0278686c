# The ways in which another project finds this one. Each gives the C, C++ and LibTorch headers together.

meson.override_dependency(
    'ddpeval',
    declare_dependency(dependencies: ddpeval_cpp_dep, include_directories: libtorch_include),
)

import('pkgconfig').generate(
    libddpeval,
    name: 'ddpeval',
    description: 'One exact evaluation result across ranks',
)

# What a program that links the archive must link after it.
static_libraries = []
if get_option('static')
    custom_target(
        input: core,
        output: 'libddpeval.a',
        command: [
            find_program('make-archive'),
            ['@OUTPUT@', '@INPUT@', find_program('ar'), find_program('nm'), find_program('objcopy'), cpp.cmd_array()],
            mbedtls.found() ? ['-L' + mbedtls.get_variable(pkgconfig: 'libdir')] : [],
        ],
        install: true,
        install_dir: get_option('libdir'),
        install_tag: 'devel',
    )
    static_libraries = [
        '-L' + dependency('libhwy').get_variable(pkgconfig: 'libdir'),
        '-lhwy_contrib',
        '-lhwy',
        '-lstdc++',
        '-lm',
        '-ldl',
        '-pthread',
    ]
    import('pkgconfig').generate(
        name: 'ddpeval-static',
        description: 'One exact evaluation result across ranks, linked statically',
        libraries: ['${prefix}' / get_option('libdir') / 'libddpeval.a'] + static_libraries,
    )
endif

# Not by Meson's cmake module, which needs CMake on the machine that builds.
foreach name : ['ddpevalConfig.cmake', 'ddpevalConfigVersion.cmake']
    configure_file(
        input: name + '.in',
        output: name,
        format: 'cmake@',
        configuration: {
            'version': meson.project_version(),
            'major': meson.project_version().split('.')[0],
            'static_libraries': ';'.join(static_libraries),
            'libdir': get_option('prefix') / get_option('libdir'),
            'includedir': get_option('prefix') / get_option('includedir'),
        },
        install_dir: get_option('libdir') / 'cmake' / 'ddpeval',
        install_tag: 'devel',
    )
endforeach
