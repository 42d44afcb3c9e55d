#pragma once

#include <span>

#include "heatsink/command/spec.h"

namespace heatsink::command {

// The commands and subcommands of Redis 7.0; CLIENT SETINFO, which today's clients all send; and
// HOTKEYS.
std::span<const Spec> builtin_commands();

}  // namespace heatsink::command
