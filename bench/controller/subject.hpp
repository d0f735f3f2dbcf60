#pragma once

namespace gpufleet::bench {

/// The measured process: the real informers, gateway and actors, served through `socket` until that is closed.
[[noreturn]] void run_subject(int socket);

}  // namespace gpufleet::bench
