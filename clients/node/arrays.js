// Matrices as epcc.v1.Array messages.

export function pack(rows) {
  const values = rows.flat();
  const data = Buffer.alloc(4 * values.length);
  values.forEach((value, index) => data.writeFloatLE(value, 4 * index));
  return { dtype: "D_TYPE_FLOAT32", shape: [rows.length, rows[0].length], data };
}

export function unpack(array, height, width) {
  const fits = array?.dtype === "D_TYPE_FLOAT32" && array.shape.join() === `${height},${width}`;
  if (!fits || array.data.length !== 4 * height * width) {
    throw new Error(`The server's array is not float32 of shape (${height}, ${width}).`);
  }
  const rows = Array.from({ length: height }, (_, row) =>
    Array.from({ length: width }, (_, column) => array.data.readFloatLE(4 * (row * width + column))),
  );
  if (!rows.flat().every(Number.isFinite)) throw new Error("The server's array is not finite.");
  return rows;
}
