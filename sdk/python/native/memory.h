#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <memory>
#include <span>

namespace crowfly::python {

namespace nb = nanobind;

// Memory that Python can neither free nor move while this lives. Making and destroying one need the GIL.
class Memory {
 public:
  static Memory readable(nb::handle buffer);
  static Memory writable(nb::handle buffer);
  // A new bytes object, which Python must not see until it has been filled.
  static Memory new_bytes(size_t size);

  std::span<std::byte> span() const { return {static_cast<std::byte*>(view_->buf), static_cast<size_t>(view_->len)}; }
  nb::object owner() const { return nb::borrow(view_->obj); }

 private:
  struct Release {
    void operator()(Py_buffer* view) const;
  };

  Memory(nb::handle buffer, int flags);

  std::unique_ptr<Py_buffer, Release> view_;
};

}  // namespace crowfly::python
