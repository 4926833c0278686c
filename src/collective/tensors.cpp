#include "collective/tensors.hpp"

#include "base/wire.hpp"
#include "collective/halving_doubling.hpp"
#include "tensor/convert.hpp"

namespace ddpeval {
namespace {

/// From here on the root's link is the bottleneck, and no longer the number of steps.
constexpr std::size_t bulk_tensor_bytes = std::size_t{1} << 18U;

} // namespace

std::string signature_of(const Tensor &tensor) {
    return cat("type: ", name_of(tensor.dtype), "\nshape: ", describe(tensor.dims()), '\n');
}

void propose_place(Call &call, const Tensor &tensor) {
    call.payload = Buffer(Array<std::byte>(tensor.on_host() ? 1 : 0, std::byte{}));
    call.merge = [](const Buffer &lower, const Buffer &higher) { return lower.empty() ? lower : higher; };
}

void broadcast_tensors(Operation &operation, std::span<const Tensor> tensors, int root) {
    std::size_t bytes = 0;
    for (const Tensor &tensor : tensors) {
        bytes += tensor.bytes();
    }
    if (operation.size() == 1 || bytes == 0) {
        return;
    }
    const auto for_each_place = [&](const Buffer &packed, const auto &visitor) {
        std::byte *place = packed.data();
        for (const Tensor &tensor : tensors) {
            visitor(tensor, std::exchange(place, place + tensor.bytes()));
        }
    };

    const bool is_root = operation.rank() == root;
    Buffer packed(is_root || bytes >= bulk_tensor_bytes ? bytes : 0);
    if (is_root) {
        for_each_place(packed, pack);
    }
    if (bytes >= bulk_tensor_bytes) {
        broadcast_in_place(operation.channel(), packed, root);
    } else {
        packed = operation.broadcast(std::move(packed), root);
    }
    if (packed.size() != bytes) {
        Reader::malformed();
    }
    if (!is_root) {
        for_each_place(packed, [](const Tensor &tensor, const std::byte *place) { unpack(place, tensor); });
    }
}

} // namespace ddpeval
