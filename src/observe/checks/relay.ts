import type { Finding } from '../../base/finding.ts'
import type { Facts } from '../facts.ts'

export const RELOAD = 'Send the relay SIGHUP, or type "reload" in its console. Its log says whether that worked.'

export function* checkRelay(facts: Facts): Generator<Finding> {
  const { relay, broker, configWarnings = [], changedFiles = [] } = facts
  yield* configWarnings
  if (relay === 'config-changed') {
    yield {
      id: 'config-changed',
      level: 'fault',
      cause: 'The config file has changed since the relay loaded it. The other findings are about the old one.',
      fix: RELOAD,
    }
  }
  for (const key of changedFiles) {
    yield {
      id: `file-changed/${key}`,
      level: 'fault',
      cause: `The file in ${key} has changed or gone since the relay loaded it. The relay still uses what it held then.`,
      fix: RELOAD,
    }
  }
  if (facts.outOfFiles) {
    yield {
      id: 'out-of-files',
      level: 'fault',
      cause: 'The relay ran out of file descriptors in the last ten minutes, and new connections failed.',
      fix: 'Raise its limit on open files: ulimit -n, or LimitNOFILE under systemd. Each player takes two.',
    }
  }
  if (broker?.down) {
    yield {
      id: 'broker-down',
      level: 'fault',
      cause: 'The broker is down or refuses this relay, so messages stay on this relay.',
      fix: "Start the broker, or correct broker.url. The relay's log has the reason.",
    }
  }
  for (const name of broker?.conflicts ?? []) {
    yield {
      id: `duplicate-server/${name}`,
      level: 'fault',
      cause: `Another relay on the broker also claims the server ${name}.`,
      fix: 'Give each backend exactly one relay, and a name of its own.',
    }
  }
}
