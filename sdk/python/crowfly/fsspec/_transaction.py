"""Files that are stored together, or not at all."""

from fsspec.transaction import Transaction


class FileTransaction(Transaction):  # type: ignore[misc]
    """fsspec's own, in some releases, stays open after a commit fails, so that no later file is ever stored."""

    def complete(self, commit: bool = True) -> None:
        try:
            if commit:
                for file in self.files:
                    file.require_closed()
                for file in self.files:
                    file.commit()
        finally:
            while self.files:
                self.files.popleft().discard()
            super().complete(commit=False)
