import { createPool } from 'mysql2/promise'

export const keys = (count) => Array.from({ length: count }, (_, i) => `key-${i}`)
export const KEYS = keys(1000)

/** A table of keys, each with a number that only goes up. */
export function versionsTable(url, name = 'versions') {
  const pool = createPool(url)
  return {
    async reset(rows = KEYS) {
      await pool.query(`CREATE OR REPLACE TABLE ${name} (name VARCHAR(20) PRIMARY KEY, version INT)`)
      await pool.query(`INSERT INTO ${name} VALUES ?`, [rows.map((key) => [key, 0])])
    },
    read: async (key) => (await pool.execute(`SELECT version FROM ${name} WHERE name = ?`, [key]))[0][0].version,
    async readMany(wanted) {
      const sql = `SELECT name, version FROM ${name} WHERE name IN (?)`
      return new Map((await pool.query({ sql, rowsAsArray: true }, [wanted]))[0])
    },
    write: (key, version) =>
      pool.execute(`UPDATE ${name} SET version = GREATEST(version, ?) WHERE name = ?`, [version, key]),
    writeAll: (version) => pool.execute(`UPDATE ${name} SET version = ?`, [version]),
    allowConnections: (count) => pool.query('SET GLOBAL max_connections = ?', [count]),
    /** The server's own count, from every client, with prepared statements. */
    selects: async () => Number((await pool.query("SHOW GLOBAL STATUS LIKE 'Com_select'"))[0][0].Value),
    close: () => pool.end(),
  }
}
