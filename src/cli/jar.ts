// The relay as the proxy plugin starts it, in the plugin's folder. scripts/bundle-relay.ts bundles it into the jar.
import { existsSync, writeFileSync } from 'node:fs'
import { resolve } from 'node:path'
import { parseArgs } from 'node:util'
import { parseAddress } from '../base/address.ts'
import { Config } from '../daemon/config.ts'
import { valueAt } from '../daemon/toml-file.ts'
import { renderConfig } from './init-template.ts'
import { serve } from './serve.ts'

const PATH = resolve('craftbus.toml')

/** `listen` is for a private relay whose config names no port. `shared` is the proxy's port, if the plugin shares it. */
const { listen, shared } = parseArgs({ options: { listen: { type: 'string' }, shared: { type: 'string' } } }).values

function readConfig(): Config {
  if (!existsSync(PATH)) {
    const text = renderConfig({ link: { private: true }, fleet: { section: 'servers', names: ['*'] } })
    writeFileSync(PATH, text, { flag: 'wx', mode: 0o600 })
  }
  const config = new Config(PATH)
  const { link } = config.settings
  if (shared && !link?.private)
    throw config.file.error(['link'], "needs private = true, since anyone can reach the proxy's port")
  if (listen && link?.private && valueAt(config.file.data, ['link', 'listen']) === undefined) link.listen = listen
  return config
}

void serve({ readConfig, parent: { sharedPort: shared === undefined ? undefined : parseAddress(shared) } })
