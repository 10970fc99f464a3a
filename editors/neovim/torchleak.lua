-- Save as ~/.config/nvim/plugin/torchleak.lua. Needs Neovim 0.11 or later.
vim.lsp.config("torchleak", {
  cmd = { "torchleak-lint", "--lsp" },
  filetypes = { "python" },
  root_markers = { "torchleak.toml", "pyproject.toml", ".git" },
})
vim.lsp.enable("torchleak")
