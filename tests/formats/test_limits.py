"""Input past a limit is refused by the command, with little memory to spare."""

import struct
import subprocess
import sys
import zlib

import pytest
from support import layouts

CAPPED = """
import resource, sys
from mmdet_omdet.cli.main import main
import mmdet_omdet.apis.inspect, mmdet_omdet.apis.contact_sheet

in_use = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (400 << 20),) * 2)
for path in sys.argv[1:]:
    main(['inspect', path, '--json'])
"""


@pytest.mark.skipif(sys.platform != 'linux', reason='reads /proc')
def test_bombs_are_refused_under_a_memory_cap(tmp_path):
    entities = ''.join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(12))
    aliases = ''.join(f'k{i + 1}: &k{i + 1} [{f"*k{i}, " * 10}]\n' for i in range(12))
    texts = {
        'a.xml': f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><annotation>&e12;</annotation>',
        'b.xml': '<annotation>' + '<a>' * 1_000_000,
        'c.yaml': f'k0: &k0 ha\n{aliases}names: *k12',
        'd.json': '{"info": ' + '[' * 10_000_000,
        'e.xml': '<annotation>',
        'f.xml': layouts.voc_xml('f.png'),
    }
    paths = [layouts.write_file(tmp_path / name, text) for name, text in texts.items()]
    with (tmp_path / 'e.xml').open('r+b') as sparse:
        sparse.truncate(1 << 30)
    image = layouts.write_image(tmp_path / 'f.png')
    data = bytearray(image.read_bytes())
    struct.pack_into('>II', data, 16, 60_000, 60_000)
    struct.pack_into('>I', data, 29, zlib.crc32(data[12:29]))
    image.write_bytes(data)

    result = subprocess.run([sys.executable, '-c', CAPPED, *paths], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    causes = 'entit', 'depth', 'aliases expand', 'nested too deeply', 'the limit', '175,000,000'
    messages = result.stderr.splitlines()[:6]
    assert [cause in line for cause, line in zip(causes, messages, strict=True)] == [True] * 6
