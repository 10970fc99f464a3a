-- Run by scripts/test-editors, in a Neovim that has torchleak.lua installed and a copy of the demo open.
local function eventually(what, condition)
  assert(vim.wait(30000, condition, 20), "timed out waiting for " .. what)
end

local function shown(buffer, code)
  return vim.tbl_filter(function(diagnostic)
    return diagnostic.code == code
  end, vim.diagnostic.get(buffer))
end

local function test()
  local train = vim.api.nvim_get_current_buf()
  eventually("the finding", function()
    return #shown(train, "TL101") > 0
  end)
  local row = shown(train, "TL101")[1].lnum
  local function line()
    return vim.api.nvim_buf_get_lines(train, row, row + 1, true)[1]
  end

  local prefix = '        note = "损失🔥"; '
  vim.api.nvim_buf_set_text(train, row, 0, row, 8, { prefix })
  eventually("the finding to follow the edit", function()
    local found = shown(train, "TL101")
    return #found == 1 and line():sub(found[1].col + 1, found[1].end_col) == "losses.update(loss)"
  end)

  vim.cmd.split("meters.py")
  vim.cmd([[%s/+= value/+= value.item()/]])
  eventually("an unsaved helper to cure it", function()
    return #shown(train, "TL101") == 0
  end)
  vim.cmd.undo()
  eventually("the finding to come back", function()
    return #shown(train, "TL101") == 1
  end)
  vim.cmd.close()

  vim.api.nvim_win_set_cursor(0, { row + 1, #prefix })
  vim.lsp.buf.code_action({
    apply = true,
    filter = function(action)
      return action.isPreferred
    end,
  })
  eventually("the fix", function()
    return line() == prefix .. "losses.update(loss.detach())" and #shown(train, "TL101") == 0
  end)
end

local passed, failure = pcall(test)
io.stderr:write("\nNeovim: ", passed and "showed the finding and applied its fix" or failure, "\n")
vim.cmd(passed and "qall!" or "cquit")
