import { join } from 'node:path'
import Sqlite from 'libsql'
import { tempDir } from '../support/basics.ts'
import { leasesFormat } from '../support/leases-format.ts'

leasesFormat(() => {
  const path = join(tempDir(), 'network.db')
  return {
    connect: () => new Sqlite(path),
    run: (database, sql, values = []) => database.prepare(sql)[sql.startsWith('SELECT') ? 'all' : 'run'](values),
  }
}, 'sqlite')
