#include "sdk/python/native/memory.h"

#include <sys/mman.h>

#include <array>
#include <cstdint>

#include "crowfly/memory.h"
#include "sdk/python/native/bindings.h"
#include "sdk/python/native/blocking.h"

namespace crowfly::python {
namespace {

constexpr size_t kHugePageBytes = 2 << 20;

// Faulting in small pages can cost more than the read that fills them.
void prefer_huge_pages(std::span<std::byte> bytes) {
  void* start = bytes.data();
  size_t size = bytes.size();
  if (std::align(kHugePageBytes, kHugePageBytes, start, size) == nullptr) return;
  madvise(start, size / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
}

// Gives the buffer protocol to what lacks it, as a tensor does.
struct Region {
  uintptr_t address;
  size_t size;
  nb::object owner;
};

int export_region(PyObject* self, Py_buffer* view, int flags) {
  const Region& region = *nb::inst_ptr<Region>(self);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a tensor gives its address as a number.
  return PyBuffer_FillInfo(view, self, reinterpret_cast<void*>(region.address), region.size, 0, flags);
}

// _native.Registration.
class Registration {
 public:
  explicit Registration(nb::handle buffer)
      : memory_(Memory::writable(buffer)), registered_(std::make_unique<RegisteredMemory>(memory_.span())) {}

  uintptr_t address() const { return reinterpret_cast<uintptr_t>(memory_.span().data()); }

 private:
  Memory memory_;
  Owned<RegisteredMemory> registered_;
};

}  // namespace

Memory::Memory(nb::handle buffer, int flags) {
  auto view = std::make_unique<Py_buffer>();
  if (PyObject_GetBuffer(buffer.ptr(), view.get(), flags) != 0) throw nb::python_error();
  view_.reset(view.release());
}

void Memory::Release::operator()(Py_buffer* view) const {
  PyBuffer_Release(view);
  delete view;
}

Memory Memory::readable(nb::handle buffer) { return {buffer, PyBUF_SIMPLE}; }

Memory Memory::writable(nb::handle buffer) { return {buffer, PyBUF_WRITABLE}; }

Memory Memory::new_bytes(size_t size) {
  const nb::object bytes = nb::steal(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
  if (!bytes.is_valid()) throw nb::python_error();
  Memory memory = readable(bytes);
  prefer_huge_pages(memory.span());
  return memory;
}

void bind_memory(nb::module_& module) {
  static const std::array<PyType_Slot, 2> kSlots{{{Py_bf_getbuffer, reinterpret_cast<void*>(export_region)}, {}}};
  nb::class_<Region>(module, "Region", nb::type_slots(kSlots.data())).def(nb::init<uintptr_t, size_t, nb::object>());
  nb::class_<Registration>(module, "Registration")
      .def(nb::init<nb::handle>())
      .def_prop_ro("address", &Registration::address);
  module.def("prefer_huge_pages", [](uintptr_t address, size_t size) {
    prefer_huge_pages({reinterpret_cast<std::byte*>(address), size});  // NOLINT(performance-no-int-to-ptr)
  });
}

}  // namespace crowfly::python
