import { createPool } from 'mysql2/promise'

export const KEYS = Array.from({ length: 1000 }, (_, i) => `key-${i}`)

/** A table of keys, each with a number that only goes up. */
export function versionsTable(url, name = 'versions') {
  const pool = createPool(url)
  return {
    async reset() {
      await pool.query(`CREATE OR REPLACE TABLE ${name} (name VARCHAR(20) PRIMARY KEY, version INT)`)
      await pool.query(`INSERT INTO ${name} VALUES ?`, [KEYS.map((key) => [key, 0])])
    },
    read: async (key) => (await pool.execute(`SELECT version FROM ${name} WHERE name = ?`, [key]))[0][0].version,
    write: (key, version) =>
      pool.execute(`UPDATE ${name} SET version = GREATEST(version, ?) WHERE name = ?`, [version, key]),
    close: () => pool.end(),
  }
}
