#include "saved/container.hpp"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/hash.hpp"

namespace ddpeval {
namespace {

using HeaderLength = std::uint64_t;

/// Every version's header starts so, and goes on with the version's digits.
constexpr std::string_view header_start = R"({"__metadata__":{"format":"ddpeval-state","version":")";
constexpr int format_version = 1;
constexpr std::size_t longest_header = std::size_t{16} << 20U;

std::string_view bytes_as_text(std::span<const std::byte> bytes) {
    return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

[[noreturn]] void refuse_damaged(std::string_view what) {
    bad_input("the saved state is ", what, "; load an earlier save of that rank in its place, or evaluate its samples ",
              "again");
}

void check_version(std::span<const std::byte> file) {
    const std::string_view header = bytes_as_text(file).substr(std::min(file.size(), sizeof(HeaderLength)));
    if (header.size() <= header_start.size() + sizeof(WideHash) &&
        header_start.starts_with(header.substr(0, header_start.size()))) {
        refuse_damaged(cat("cut short: it has only ", counted(std::ssize(file), "byte")));
    }
    if (!header.starts_with(header_start)) {
        bad_input("these bytes are not a saved state of libddpeval, or its start is damaged; pass what save gave");
    }
    const std::string_view digits = header.substr(header_start.size());
    int version = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), version);
    if (version > format_version) {
        bad_input("the saved state has format version ", version, ", but libddpeval " DDPEVAL_VERSION " reads up to ",
                  format_version, "; upgrade the library");
    }
}

std::size_t element_bytes_of(std::string_view type) {
    return type == "U8" ? 1 : type == "U32" ? 4 : type == "I64" || type == "U64" || type == "F64" ? 8 : 0;
}

} // namespace

void ContainerWriter::put(std::string name, std::string_view type, std::size_t element_bytes, Buffer bytes) {
    if (!bytes.empty()) {
        vectors_.push_back({std::move(name), type, element_bytes, std::move(bytes)});
    }
}

Buffer ContainerWriter::finish() {
    put("checksum", Array<std::uint8_t>(sizeof(WideHash), 0));
    // The widest elements first, so that all are aligned, as some readers of safetensors want.
    std::ranges::stable_sort(vectors_, std::greater(), &Vector::element_bytes);
    nlohmann::ordered_json header;
    header["__metadata__"] = {{"format", "ddpeval-state"}, {"version", cat(format_version)}};
    for (const auto &[name, text] : texts_) {
        header["__metadata__"][name] = text;
    }
    std::size_t end = 0;
    for (const Vector &vector : vectors_) {
        const std::size_t begin = std::exchange(end, end + vector.bytes.size());
        header[vector.name] = {{"dtype", vector.type},
                               {"shape", {vector.bytes.size() / vector.element_bytes}},
                               {"data_offsets", {begin, end}}};
    }
    std::string text = header.dump();
    text.append(-text.size() % sizeof(HeaderLength), ' ');

    const HeaderLength length = text.size();
    Array<std::byte> file;
    file.reserve(sizeof length + length + end);
    file.append(std::as_bytes(std::span(&length, 1)));
    file.append(std::as_bytes(std::span(text)));
    for (Vector &vector : vectors_) {
        file.append(std::exchange(vector.bytes, {}).bytes());
    }
    const std::size_t covered = file.size() - sizeof(WideHash);
    const WideHash checksum = wide_hash({file.data(), covered});
    std::memcpy(file.data() + covered, &checksum, sizeof checksum);
    return Buffer(std::move(file));
}

ContainerReader::ContainerReader(std::span<const std::byte> file) {
    check_version(file);
    if (file.size() < sizeof(HeaderLength) + header_start.size() + sizeof(WideHash)) {
        refuse_damaged("cut short");
    }
    const WideHash checksum = wide_hash(file.first(file.size() - sizeof checksum));
    if (std::memcmp(&checksum, file.last(sizeof checksum).data(), sizeof checksum) != 0) {
        refuse_damaged("cut short or altered: its checksum is wrong");
    }
    HeaderLength length = 0;
    std::memcpy(&length, file.data(), sizeof length);
    const std::span<const std::byte> rest = file.subspan(sizeof length);
    if (length > std::min(rest.size(), longest_header)) {
        refuse_content("its header is too long");
    }
    try {
        read_header(bytes_as_text(rest.first(length)), rest.subspan(length));
    } catch (const nlohmann::json::exception &) {
        refuse_content("its header is not that of a safetensors file");
    }
    take_text("format");
    if (take_text("version") != cat(format_version) ||
        take_bytes("checksum").data() != file.last(sizeof checksum).data()) {
        refuse_content("its version or its checksum is out of place");
    }
}

void ContainerReader::read_header(std::string_view header, std::span<const std::byte> data) {
    const nlohmann::json parsed = nlohmann::json::parse(header);
    std::vector<std::pair<std::size_t, std::size_t>> extents{{0, 0}, {data.size(), data.size()}};
    const auto size_in = [](const nlohmann::json &number) {
        return number.is_number_unsigned() ? number.get<std::size_t>() : SIZE_MAX;
    };
    for (const auto &[name, part] : parsed.items()) {
        if (name == "__metadata__") {
            part.get_to(texts_);
            continue;
        }
        const auto type = part.at("dtype").get<std::string>();
        const std::size_t begin = size_in(part.at("data_offsets").at(0));
        const std::size_t end = size_in(part.at("data_offsets").at(1));
        const std::size_t each = element_bytes_of(type);
        if (begin >= end || end > data.size() || each == 0 || (end - begin) % each != 0 ||
            part.at("shape").size() != 1 || size_in(part.at("shape").at(0)) != (end - begin) / each) {
            refuse_content(in_quotes(name), " has a wrong type, shape or place");
        }
        vectors_[name] = {type, data.subspan(begin, end - begin)};
        extents.emplace_back(begin, end);
    }
    // With no byte in two vectors, what is read from them stays in proportion to the file.
    std::ranges::sort(extents);
    if (std::ranges::adjacent_find(extents, [](auto a, auto b) { return a.second != b.first; }) != extents.end()) {
        refuse_content("its vectors overlap or leave a gap");
    }
}

std::optional<std::string> ContainerReader::take_text(const std::string &name) {
    auto taken = texts_.extract(name);
    return taken ? std::optional(std::move(taken.mapped())) : std::nullopt;
}

std::optional<std::int64_t> ContainerReader::take_number(const std::string &name, std::int64_t least,
                                                         std::int64_t most) {
    const std::optional<std::string> text = take_text(name);
    if (!text) {
        return std::nullopt;
    }
    std::int64_t number = 0;
    std::from_chars(text->data(), text->data() + text->size(), number);
    if (cat(number) != *text || number < least || number > most) {
        refuse_content(in_quotes(name), " is ", in_quotes(*text), ", not a number from ", least, " to ", most);
    }
    return number;
}

std::span<const std::byte> ContainerReader::take_bytes(const std::string &name, std::string_view type) {
    const auto taken = vectors_.extract(name);
    if (taken && taken.mapped().type != type) {
        refuse_content(in_quotes(name), " is not ", type);
    }
    return taken ? taken.mapped().bytes : std::span<const std::byte>();
}

void ContainerReader::finish() const {
    if (!texts_.empty() || !vectors_.empty()) {
        refuse_content("it has a part ", in_quotes(texts_.empty() ? vectors_.begin()->first : texts_.begin()->first),
                       " that its metrics have no use for");
    }
}

} // namespace ddpeval
