// An uncompressed ZIP archive. Browsers block a page that starts several downloads.

const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = crc & 1 ? 0xedb88320 ^ (crc >>> 1) : crc >>> 1;
  return crc;
});
const VERSION = 20;
const UTF8_NAMES = 0x800;

function computeCrc(bytes) {
  let crc = ~0;
  for (let index = 0; index < bytes.length; index++) crc = CRC_TABLE[(crc ^ bytes[index]) & 0xff] ^ (crc >>> 8);
  return ~crc >>> 0;
}

const uint16 = (value) => [value & 0xff, (value >>> 8) & 0xff];
const uint32 = (value) => [...uint16(value), ...uint16(value >>> 16)];
const pack = (...fields) => Uint8Array.from(fields.flat());

function getTimestamp() {
  const now = new Date();
  const time = (now.getHours() << 11) | (now.getMinutes() << 5);
  const date = ((now.getFullYear() - 1980) << 9) | ((now.getMonth() + 1) << 5) | now.getDate();
  return [...uint16(time), ...uint16(date)];
}

// `files` maps each name to a Blob.
export async function createZip(files) {
  const entries = [];
  const directory = [];
  let offset = 0;
  for (const [name, blob] of files) {
    const nameBytes = [...new TextEncoder().encode(name)];
    const crc = computeCrc(new Uint8Array(await blob.arrayBuffer()));
    const fields = [uint16(VERSION), uint16(UTF8_NAMES), uint16(0), getTimestamp(), uint32(crc)];
    fields.push(uint32(blob.size), uint32(blob.size), uint16(nameBytes.length), uint16(0));
    const header = pack(uint32(0x04034b50), ...fields, nameBytes);
    entries.push(header, blob);
    const unusedFields = new Array(10).fill(0); // comment length, disk number and attributes
    directory.push(pack(uint32(0x02014b50), uint16(VERSION), ...fields, unusedFields, uint32(offset), nameBytes));
    offset += header.length + blob.size;
  }
  const directorySize = directory.reduce((sum, entry) => sum + entry.length, 0);
  const count = uint16(files.size);
  const end = pack(uint32(0x06054b50), uint32(0), count, count, uint32(directorySize), uint32(offset), uint16(0));
  return new Blob([...entries, ...directory, end], { type: "application/zip" });
}
