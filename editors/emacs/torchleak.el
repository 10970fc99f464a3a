;;; torchleak.el --- PyTorch memory leaks as you type  -*- lexical-binding: t -*-

;; Load this from your init file.  It sets up whichever client you use.

;; Eglot runs one server for a buffer, so this takes the place of another Python server.
(with-eval-after-load 'eglot
  (add-to-list 'eglot-server-programs
               '((python-mode python-ts-mode) "torchleak-lint" "--lsp")))

;; lsp-mode runs it beside the others.
(with-eval-after-load 'lsp-mode
  (lsp-register-client
   (make-lsp-client :new-connection (lsp-stdio-connection '("torchleak-lint" "--lsp"))
                    :activation-fn (lsp-activate-on "python")
                    :add-on? t
                    :server-id 'torchleak)))
