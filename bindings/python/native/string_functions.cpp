#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "functions.hpp"

namespace ddpeval::python {
namespace {

/// The bytes of a str or bytes, as they are or in an object that is added to `made`.
std::optional<std::string_view> bytes_of(PyObject *item, std::vector<Object> &made) {
    if (PyUnicode_CheckExact(item) || PyUnicode_Check(item)) { // The second is a call.
        if (const std::optional<std::string_view> text = utf8_of(item)) {
            return text;
        }
        // A file name that is not UTF-8 has lone surrogates.
        item = made.emplace_back(own(PyUnicode_AsEncodedString(item, "utf-8", "surrogatepass"))).get();
    } else if (!PyBytes_Check(item)) {
        return std::nullopt;
    }
    return view_of(item);
}

Object join_strings(PyObject *arguments) {
    const char *name = nullptr;
    PyObject *strings = nullptr;
    parse(arguments, "sO", &name, &strings);
    // A path's __fspath__ could change a list while it is read.
    const Object items = own(PySequence_Tuple(strings));
    const auto count = static_cast<size_t>(PyTuple_Size(items.get()));
    std::vector<Object> made;
    std::vector<std::string_view> texts(count);
    std::vector<int64_t> offsets(count + 1);
    // The strings lie all over the heap, so each loop asks for them some turns early.
    constexpr size_t ahead = 16;
    for (size_t index = 0; index < count; ++index) {
        __builtin_prefetch(PyTuple_GetItem(items.get(), static_cast<Py_ssize_t>(std::min(index + ahead, count - 1))) +
                           2);
        PyObject *item = PyTuple_GetItem(items.get(), static_cast<Py_ssize_t>(index));
        std::optional<std::string_view> text = bytes_of(item, made);
        if (!text && PyObject_HasAttrString(item, "__fspath__") != 0) {
            text = bytes_of(made.emplace_back(own(PyOS_FSPath(item))).get(), made);
        }
        if (!text) {
            bad_input(std::string(name) + '[' + std::to_string(index) + "] is of type " + type_name(item) +
                      ", but a str, bytes or a path is expected; give every sample one, also where it is missing");
        }
        texts[index] = *text;
        offsets[index + 1] = offsets[index] + std::ssize(*text);
    }
    const Object joined = own(PyBytes_FromStringAndSize(nullptr, offsets.back()));
    char *const start = PyBytes_AsString(joined.get());
    for (size_t index = 0; index < count; ++index) {
        const std::string_view later = texts[std::min(index + ahead, count - 1)];
        __builtin_prefetch(later.data());
        __builtin_prefetch(later.data() + later.size() / 2);
        __builtin_prefetch(later.data() + later.size());
        texts[index].copy(start + offsets[index], texts[index].size());
    }
    return own(
        Py_BuildValue("Oy#", joined.get(), offsets.data(), static_cast<Py_ssize_t>(offsets.size() * sizeof(int64_t))));
}

} // namespace

PyMethodDef *string_functions() {
    static PyMethodDef functions[] = {function<join_strings>("join_strings"), {}};
    return functions;
}

} // namespace ddpeval::python
