#pragma once

#include "protocol/error.h"

namespace crowfly::http {

using protocol::Code;
using protocol::Error;
using protocol::Fields;
using protocol::find;

}  // namespace crowfly::http
