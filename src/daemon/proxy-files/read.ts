import { readConfigText } from '../text-file.ts'
import type { ProxyFile } from './proxy-file.ts'
import { velocityFile } from './velocity.ts'
import { yamlFile } from './yaml.ts'

/** By its name, or by its keys for a file such as `config.yml.bak`. */
export function readProxyFile(path: string, saved = readConfigText(path)): ProxyFile {
  const text = saved.replaceAll('\r\n', '\n')
  const isYaml = /\.(ya?ml|json)$/i.test(path) || /^(servers|listeners|config|editions):/m.test(text)
  return isYaml ? yamlFile(path, text) : velocityFile(path, text)
}
