#pragma once

#include "crowfly/streams.h"
#include "sdk/python/native/blocking.h"

namespace crowfly::python {

// _native.Reader.
using NativeReader = Owned<Reader>;

// SDK operations on Python's memory. Destroying it stops them and waits, so it must go before that memory does.
template <class Operations>
struct Stoppable {
  ~Stoppable() { stop.request_stop(); }

  Operations operations;
  std::stop_source stop;
};

}  // namespace crowfly::python
