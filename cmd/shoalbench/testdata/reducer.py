import sys

write = sys.stdout.buffer.write
last, total = None, 0
for line in sys.stdin.buffer:
    word, count = line.split(b"\t")
    if word != last:
        if last is not None:
            write(b"%s\t%d\n" % (last, total))
        last, total = word, 0
    total += int(count)
if last is not None:
    write(b"%s\t%d\n" % (last, total))
