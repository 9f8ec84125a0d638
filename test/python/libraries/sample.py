"""What each program here stores and reads back, in the bucket that its argument names."""

import random
import sys

BUCKET = sys.argv[1]
DATA = random.Random(0).randbytes(3 << 20)
COLUMNS = {"id": list(range(3 << 10)), "text": ["x" + DATA[at : at + 1024].hex() for at in range(0, len(DATA), 1024)]}
